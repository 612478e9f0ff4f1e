"""Atomic writes and directory listings."""

import os
import stat

import pytest

from paretovae._support.files import list_files, stage_directory, stage_file, write_text
from paretovae.errors import InputError

pytestmark = pytest.mark.skipif(os.name != "posix", reason="requires POSIX modes and links")


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664, 0o444, 0o755])
def test_overwrite_preserves_mode_and_is_private_until_complete(mode, tmp_path):
    (path := tmp_path / "model").write_text("old")
    path.chmod(mode)
    os.utime(path, (0, 0))
    with stage_file(path) as temporary:
        temporary.write_text("new")
        assert get_mode(temporary) == 0o600
    assert (path.read_text(), get_mode(path)) == ("new", mode)
    assert path.stat().st_mtime > 0


def test_overwrite_preserves_directory_mode(tmp_path):
    (path := tmp_path / "run").mkdir()
    path.chmod(0o750)
    with stage_directory(path) as temporary:
        assert get_mode(temporary) == 0o700
    assert get_mode(path) == 0o750


def test_overwrite_preserves_owner_and_group(tmp_path):
    if os.geteuid():
        pytest.skip("only root can change a file's owner")
    (path := tmp_path / "model").touch()
    os.chown(path, 1234, 5678)
    write_text(path, "new")
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)


def test_new_file_has_default_mode(tmp_path):
    (reference := tmp_path / "reference").touch()
    write_text(tmp_path / "new", "text")
    assert get_mode(tmp_path / "new") == get_mode(reference)


@pytest.mark.parametrize("target_exists", [True, False])
def test_write_follows_symbolic_link(target_exists, tmp_path):
    (tmp_path / "store").mkdir()
    link, target = tmp_path / "latest.csv", tmp_path / "store/blob"
    link.symlink_to("store/blob")
    if target_exists:
        target.touch(mode=0o600)
    with stage_file(link) as temporary:
        assert temporary.suffix == ".csv"
        temporary.write_text("new")
    assert link.is_symlink()
    assert target.read_text() == "new"
    assert not target_exists or get_mode(target) == 0o600


@pytest.mark.parametrize("name", ["pipe", "link", "loop"])
def test_write_rejects_special_file(name, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to("pipe")
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(InputError, match="not a regular file"):
        write_text(tmp_path / name, "new")
    assert (tmp_path / "pipe").is_fifo()


def test_listing_follows_links_and_reports_every_skipped_entry(tmp_path):
    for name in ("root/a", "root/sub/b", "root/.hidden/c", "external/d"):
        write_text(tmp_path / name, "")
    root = tmp_path / "root"
    links = {"linked": "../external", "linked/back": "../root", "alias": "a", "up": ".."}
    for name, target in (links | {"broken": "absent", "loop": "loop"}).items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "pipe")

    skipped = {}
    files = list_files(root, on_skip=skipped.__setitem__)
    assert files == [root / name for name in ("a", "alias", "linked/d", "sub/b")]
    expected = (".hidden", "broken", "linked/back", "loop", "pipe", "up")
    assert list(skipped) == [root / name for name in expected]
