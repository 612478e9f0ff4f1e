#!/bin/sh
# Print the path of the Python that .python-version names or, without one, of any later Python.
root=$(cd "$(dirname "$0")/.." && pwd)
version=$(cat "$root/.python-version")
probe='import runpy, sys
runpy.run_path(sys.argv[1])["get_python_error"](sys.version_info[:3]) or print(sys.executable)'
versioned=$(IFS=:; find $PATH -maxdepth 1 -name 'python3.[0-9][0-9]' 2> /dev/null)

for command in "python$version" python3 $versioned; do
    # Inside the project, pyenv's shims run only the version of .python-version, or fail.
    for directory in "$root" /; do
        python=$(cd "$directory" && "$command" -c "$probe" "$root/workflow/check_platform.py" 2> /dev/null)
        if [ -n "$python" ]; then
            echo "$python"
            exit
        fi
    done
done
echo python3 # check_platform.py then reports what is required
