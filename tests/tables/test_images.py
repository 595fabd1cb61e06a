import pytest

from capaudit.errors import InputError
from capaudit.tables.images import find_images, list_images, match_images

FILES = ["COCO_val2014_000000000042.jpg", "a b.PNG", "sub/000000000007.jpg", "v1.2.jpg"]


@pytest.fixture
def image_directory(tmp_path):
    root = tmp_path / "my images"
    for name in [*FILES, "notes.txt", "._a b.PNG", ".cache/a b.PNG", "../outside.jpg"]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(b"")
    return root


def test_list_images_skips_hidden_and_other_files(image_directory):
    assert set(list_images(image_directory)) == {image_directory / name for name in FILES}
    with pytest.raises(InputError, match="not a directory"):
        list_images(image_directory / "notes.txt")


@pytest.mark.parametrize(
    "ids", [FILES, ["42", "a b", "7", "v1.2"], ["42", "old/a b.PNG", "sub\\000000000007", "./v1.2"]]
)
def test_find_images_any_id_form_matches(image_directory, ids):
    assert list(find_images(image_directory, ids).values()) == [
        image_directory / name for name in FILES
    ]


def test_find_images_file_names_override_ids(image_directory):
    assert find_images(image_directory, ["42"], {"42": "a b.PNG"}) == {
        "42": image_directory / "a b.PNG"
    }


def test_find_images_outside_directory_raises(image_directory):
    for image in (
        "../outside.jpg",
        "../a b.PNG",
        str(image_directory.parent / "outside.jpg"),
        "notes.txt",
    ):
        with pytest.raises(InputError, match="has no image file for '"):
            find_images(image_directory, [image])


def test_find_images_external_symlink_raises(image_directory):
    try:
        (image_directory / "link.jpg").symlink_to(image_directory.parent / "outside.jpg")
    except OSError:
        pytest.skip("this account cannot make links")
    with pytest.raises(InputError, match="leads out of"):
        find_images(image_directory, ["link"])


def test_match_images_distinct_ids_do_not_match():
    assert match_images(["a/1.jpg", "1.png", "000123"], ["b/1.jpg", "123"], "f") == {}
    with pytest.raises(InputError, match=r"'1' could be any of '1\.jpg', '1\.png'"):
        match_images(["1"], ["1.jpg", "1.png"], "f")
    with pytest.raises(InputError, match="could be either of the images"):
        match_images(["cats/1.jpg", "dogs/1.jpg"], ["1.jpg"], "f")
