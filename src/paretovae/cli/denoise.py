"""The `denoise` command."""

import shutil
import signal
import threading
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

from filelock import FileLock, Timeout

from paretovae._support.files import TEMPORARY_PREFIX, remove_path
from paretovae._support.progress import track_progress
from paretovae.data.images import DecodedImage, count_pixels, find_images
from paretovae.denoiser.detection import Noise, estimate_noise
from paretovae.denoiser.encoding import encode_image, require_supported_format
from paretovae.errors import InputError

MAX_LISTED_IMAGES = 20  # more noisy images are summarized in one line


def denoise(options: Namespace) -> None:
    """Write a denoised or unchanged copy of each image. All are validated before training starts.

    Symbolic links are followed. Other formats, hidden files, broken links and cycles are reported
    and skipped. EXIF, IPTC, XMP, ICC, comments, text and DPI are kept, but not the metadata that
    new pixels invalidate (MPF, hIST). In a JPEG file, nearly saturated pixels also count as noise.
    """
    source = options.images
    paths, _ = find_images(source, lambda path, reason: print(f"skipped ({reason}): {path}"))
    if options.device:
        from paretovae.devices import resolve_device

        resolve_device(options.device)  # reject an invalid device before reading any image
    with stage_output_directory(options.output) as staging_directory:
        noise_by_path = _detect_noise(paths)
        _print_noise_summary(paths, noise_by_path)
        output_paths = {
            path: staging_directory / (path.relative_to(source) if source.is_dir() else path.name)
            for path in paths
        }
        for path, output_path in output_paths.items():
            output_path.parent.mkdir(parents=True, exist_ok=True)
            # Like `cp`, so that the output of a private image is private.
            output_path.touch(mode=path.stat().st_mode & 0o066 | 0o600)
            if path not in noise_by_path:
                shutil.copyfile(path, output_path)
        if noise_by_path:
            _restore_images(noise_by_path, output_paths, options)
    print(
        f"Images written to {options.output}: {len(noise_by_path):,} denoised,"
        f" {len(paths) - len(noise_by_path):,} unchanged"
    )


def _detect_noise(paths: Sequence[Path]) -> dict[Path, Noise]:
    """Return the noise of each noisy image, or raise one error that lists all invalid files."""
    noise_by_path, errors = {}, []
    for path in track_progress("examining", paths):
        try:
            image = DecodedImage.open(path)
            if noise := estimate_noise(image.pixels, image.is_lossy):
                noise_by_path[path] = noise
            require_supported_format(image, path, is_noisy=noise is not None)
        except InputError as error:
            errors.append(str(error))
    if errors:
        raise InputError("\n".join(errors))
    return noise_by_path


def _print_noise_summary(paths: Sequence[Path], noise_by_path: Mapping[Path, Noise]) -> None:
    for path in paths:
        if path not in noise_by_path:
            print(f"no salt and pepper found, so it is copied unchanged: {path}")
        elif len(noise_by_path) <= MAX_LISTED_IMAGES:
            print(f"about {noise_by_path[path].fraction:.2%} noise: {path}")
    if len(noise_by_path) > MAX_LISTED_IMAGES:
        fractions = [noise.fraction for noise in noise_by_path.values()]
        print(
            f"about {median(fractions):.2%} noise in {len(fractions):,} images,"
            f" from {min(fractions):.2%} to {max(fractions):.2%}"
        )


def _restore_images(
    noise_by_path: Mapping[Path, Noise], output_paths: Mapping[Path, Path], options: Namespace
) -> None:
    # Importing torch takes seconds, which invalid and clean inputs do not need.
    from paretovae.denoiser.restoration import choose_view_count, restore_image
    from paretovae.denoiser.training import train_model

    model = train_model(noise_by_path, options.steps, options.seed, options.device)
    view_count = choose_view_count(sum(map(count_pixels, noise_by_path)))
    for path, noise in track_progress("denoising", noise_by_path.items()):
        image = DecodedImage.open(path)
        encoded = encode_image(image, restore_image(image.pixels, noise, model, view_count))
        output_paths[path].write_bytes(encoded.content)
        for name in encoded.dropped_metadata:
            print(f"dropped {name}, which is invalid for the new pixel data: {path}")


@contextmanager
def stage_output_directory(output: Path) -> Iterator[Path]:
    """Yield a locked staging directory, whose entries are moved to `output` on success.

    An existing `output` must be empty. It is not replaced, because it may be a mount point.
    """
    directory = output.resolve()
    with _raise_on_sigterm(), ExitStack() as stack:
        try:
            exists = directory.exists()
            if exists and not _is_empty_directory(directory):
                raise InputError(f"the output {output} must be a new or an empty directory")
            parent = directory if exists else directory.parent
            temporary_directory = parent / f"{TEMPORARY_PREFIX}{directory.name}"
            temporary_directory.mkdir(parents=True, exist_ok=True)
            lock = FileLock(temporary_directory / "lock", blocking=False)
            lock.acquire()
            stack.callback(shutil.rmtree, temporary_directory, ignore_errors=True)
            stack.callback(lock.release)
            remove_path(staging_directory := temporary_directory / "images")
            staging_directory.mkdir()
        except Timeout as error:
            raise InputError(f"another process is writing the output {output}") from error
        except OSError as error:
            raise InputError(f"cannot write the output {output}: {error.strerror}") from error

        yield staging_directory
        if exists:
            _move_entries(staging_directory, directory)
        else:
            staging_directory.rename(directory)


def _is_empty_directory(path: Path) -> bool:
    return path.is_dir() and all(
        entry.name.startswith(TEMPORARY_PREFIX) for entry in path.iterdir()
    )


def _move_entries(source: Path, destination: Path) -> None:
    with ExitStack() as rollback:
        for path in list(source.iterdir()):
            rollback.callback(remove_path, path.rename(destination / path.name))
        rollback.pop_all()


@contextmanager
def _raise_on_sigterm() -> Iterator[None]:
    """Convert SIGTERM to `SystemExit`, so that `finally` blocks run."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def handle_signal(signal_number: int, frame: object) -> None:
        raise SystemExit(128 + signal_number)

    previous_handler = signal.signal(signal.SIGTERM, handle_signal)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
