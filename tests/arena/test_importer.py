from pathlib import Path

import pandas as pd
import pytest

from capaudit.arena.database import open_database
from capaudit.arena.export import read_votes
from capaudit.arena.importer import MAX_MODELS, import_captions, read_arena_captions
from capaudit.arena.overview import build_overview
from capaudit.arena.pool import get_model_names
from capaudit.errors import InputError
from support.arena_study import (
    CORRECTION,
    MODELS,
    add_captions,
    cast_votes,
    dump_database,
    get_active_texts,
    make_caption_rows,
    open_study,
    run_arena,
    run_cli,
    run_serve,
    write_image,
    write_study,
)


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        (
            "second.csv",
            [(image, model, f"Other. {text}") for image, model, text in make_caption_rows()],
        ),
        ("second.csv", make_caption_rows([MODELS[0], "another"])),
        ("second.csv", make_caption_rows(MODELS[:2])),
        (
            "captions.csv",
            [(image, model, f"Other. {text}") for image, model, text in make_caption_rows()],
        ),
    ],
)
def test_serve_other_study_rejected(tmp_path, name, rows):
    db, _ = open_study(tmp_path, make_caption_rows())
    before = dump_database(db)
    write_study(tmp_path, rows, name)
    assert "name another --database" in run_serve(name, code=2)
    assert dump_database(db) == before
    assert f"captions {len(rows)}." in run_serve(name, "--database", "second.db")


def test_serve_restart_keeps_correction_and_applies_edit(tmp_path):
    db, _ = open_study(tmp_path, make_caption_rows())
    add_captions(db, tmp_path, [CORRECTION], "fix.csv")
    corrected = get_active_texts(db)
    assert "stay replaced or withdrawn: 1." in run_serve()
    assert get_active_texts(db) == corrected

    *rows, (image, model, old) = make_caption_rows()
    write_study(tmp_path, [*rows, (image, model, "Edited")])
    run_serve()
    assert get_active_texts(db) == corrected - {old} | {"Edited"}


def test_import_correction_keeps_voted_text(tmp_path):
    db, voting = open_study(tmp_path, make_caption_rows())
    voter, _ = voting.add_voter()
    cast_votes(voting, voter, 5)
    before, on_screen = read_votes(db), voting.get_state(voter).battle

    summary = add_captions(
        db, tmp_path, [(image, model, f"New. {text}") for image, model, text in make_caption_rows()]
    )
    assert (summary.caption_count, summary.replaced_count) == (12, 12)
    assert read_votes(db).equals(before)
    first, *later = cast_votes(voting, voter, 99)
    assert first == on_screen
    assert {battle.left[:4] for battle in later} == {"New."}
    assert add_captions(db, tmp_path, make_caption_rows()).caption_count == 0


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (make_caption_rows(["x", "y"], [9]), "no image in common"),
        ([("scene0", "x", "A cat."), ("scene0", "", "A dog.")], "row 3: the caption has no model"),
        (make_caption_rows([f"m{n}" for n in range(MAX_MODELS)], [0]), "the limit is 200"),
    ],
)
def test_import_invalid_file_adds_nothing(tmp_path, rows, message):
    db, _ = open_study(tmp_path, make_caption_rows())
    with pytest.raises(InputError, match=message):
        add_captions(db, tmp_path, rows)
    assert get_model_names(db) == list(MODELS)


def test_import_single_model_rejected(tmp_path):
    with pytest.raises(InputError, match="a battle needs two"):
        open_study(tmp_path, make_caption_rows(["alone"]))
    assert "there is no arena here" in run_cli("arena", "add", "captions.csv").stderr


def test_import_reports_caption_naming_its_model(tmp_path):
    db, _ = open_study(tmp_path, make_caption_rows())
    summary = add_captions(
        db, tmp_path, [("scene0", "Ox", "An Oxford shoe."), ("scene1", "Ox", "I am Ox.")]
    )
    assert [note.partition(", ")[2] for note in summary.notes] == [
        "row 3: the caption shows its model's name."
    ]


@pytest.mark.parametrize("spelling", ["zephyr-9", "ZEPHYR-9.", "Ｚephyr-9"])
def test_add_other_spelling_joins_stored_model(tmp_path, spelling):
    db, voting = open_study(tmp_path, make_caption_rows())
    write_study(tmp_path, [("scene0", spelling, CORRECTION[2])], "fix.csv")
    assert "is the study's 'Zephyr-9'" in run_arena("add", "fix.csv")
    assert get_model_names(db) == list(MODELS)
    assert CORRECTION[2] in get_active_texts(db)
    assert len(cast_votes(voting, voting.add_voter()[0], 99)) == 12
    assert list(build_overview(db).ranking) == list(MODELS)


@pytest.mark.parametrize("name", ["captions.csv", "copy.csv"])
def test_add_appended_model_keeps_correction_and_withdrawal(tmp_path, name):
    db, _ = open_study(tmp_path, make_caption_rows())
    add_captions(db, tmp_path, [CORRECTION], "fix.csv")
    run_arena("withdraw", "--model", MODELS[1])
    initial_texts = get_active_texts(db)
    rows = make_caption_rows([*MODELS, "late"])
    write_study(tmp_path, rows, name)
    message = run_arena("add", name)
    assert "stay replaced or withdrawn: 5." in message
    assert "models 1, images 0, captions 4. Captions replaced: 0, restored: 0." in message
    late_texts = {text for _, model, text in rows if model == "late"}
    assert get_active_texts(db) == initial_texts | late_texts


@pytest.mark.parametrize("command", [run_serve, lambda: run_arena("add", "captions.csv")])
def test_import_appended_rows_keep_model_and_image_withdrawn(tmp_path, command):
    db, _ = open_study(tmp_path, make_caption_rows())
    run_arena("withdraw", "--model", MODELS[1])
    run_arena("withdraw", "--image", "scene0")
    rows = make_caption_rows([*MODELS, "fourth", "fifth"], range(5))
    write_study(tmp_path, rows)
    command()
    expected = {text for image, model, text in rows if image != "scene0" and model != MODELS[1]}
    assert get_active_texts(db) == expected
    run_arena("add", "captions.csv")
    assert get_active_texts(db) == {text for *_, text in rows}


def test_add_unchanged_file_restores_withdrawal_but_keeps_correction(tmp_path):
    rows = make_caption_rows()
    db, _ = open_study(tmp_path, rows)
    add_captions(db, tmp_path, [CORRECTION], "fix.csv")
    corrected_texts = get_active_texts(db)
    run_arena("withdraw", "--model", MODELS[1])
    assert "restored: 4." in run_arena("add", "captions.csv")
    assert get_active_texts(db) == corrected_texts
    add_captions(db, tmp_path, rows[:1], "fix.csv")
    assert get_active_texts(db) == {text for *_, text in rows}


def test_import_renamed_model_rejected_with_old_name(tmp_path):
    db, _ = open_study(tmp_path, make_caption_rows())
    initial_dump = dump_database(db)
    write_study(tmp_path, make_caption_rows(["Renamed", *MODELS[1:]]))
    assert "'Zephyr-9' to 'Renamed'" in run_serve(code=2)
    assert "'Zephyr-9' to 'Renamed'" in run_arena("add", "captions.csv", code=2)
    assert dump_database(db) == initial_dump
    run_arena("withdraw", "--model", MODELS[0])
    run_serve()
    assert build_overview(db).coverage.models == [*MODELS[1:], "Renamed"]


def test_serve_reports_active_model_missing_from_file(tmp_path):
    open_study(tmp_path, make_caption_rows())
    write_study(tmp_path, make_caption_rows(MODELS[:2]))
    assert "not in captions.csv: 'Nimbus-2'" in run_serve()


@pytest.mark.parametrize("deletes_rows", [True, False])
def test_serve_deleted_image_withdrawn(tmp_path, deletes_rows):
    db, voting = open_study(tmp_path, make_caption_rows())
    cast_votes(voting, voting.add_voter()[0], 12)
    Path("images/scene0.png").unlink()
    if deletes_rows:
        write_study(tmp_path, make_caption_rows(images=range(1, 4)))
        assert "no longer has 'scene0'" in run_serve()
    else:
        assert "no image file for 'scene0'" in run_serve(code=2)
        run_arena("withdraw", "--image", "scene0")
        run_serve()
    assert len(read_votes(db)) == 12
    assert len(cast_votes(voting, voting.add_voter()[0], 99)) == 9


def test_register_images_matches_other_spelling_in_moved_directory(tmp_path):
    db, _ = open_study(tmp_path, make_caption_rows())
    Path("moved").mkdir()
    Path("images").rename("moved/images")
    db.execute("UPDATE settings SET value = 'moved' WHERE name = 'images'")
    Path("more.csv").write_text("image,model,caption\nscene0.png,late,A cat.\n")
    assert "models 1, images 0" in run_cli("arena", "add", "more.csv").stderr
    assert db.execute("SELECT file FROM images").fetchone()[0] == "images/scene0.png"


@pytest.mark.parametrize("image", ["../outside.png", "link.png", "scan.tif"])
def test_register_images_unservable_file_rejected(tmp_path, image):
    db = open_database(tmp_path / "arena.db", create=True)
    path = write_study(tmp_path, make_caption_rows())
    for name in ("outside.png", "images/scan.tif"):
        Path(name).write_bytes(b"private")
    Path("images/link.png").symlink_to(tmp_path / "outside.png")
    path.write_text(f"image,model,caption\n{image},x,A cat.\n{image},y,A dog.\n")
    with pytest.raises(InputError, match=image):
        import_captions(db, read_arena_captions(path), path, tmp_path / "images")


def get_image_files(db):
    return dict(map(tuple, db.execute("SELECT name, file FROM images")))


def write_captions(path, images):
    rows = [
        (image, model, f"Caption {index}") for index, image in enumerate(images) for model in "xy"
    ]
    pd.DataFrame(rows, columns=["image", "model", "caption"]).to_csv(path, index=False)


@pytest.mark.parametrize("name", ["1", "1.jpg"])
@pytest.mark.parametrize("new_name", ["batch2/1", "batch2/1.jpg"])
def test_serve_same_file_name_in_subdirectory_resumes(name, new_name):
    write_image(Path("images/1.jpg"))
    write_captions("captions.csv", [name])
    run_serve()
    write_image(Path("images/batch2/1.jpg"))
    run_serve()
    write_captions("more.csv", [new_name])
    run_arena("add", "more.csv")
    run_serve()
    db = open_database(Path("arena.db"))
    assert get_image_files(db) == {name: "1.jpg", new_name: "batch2/1.jpg"}


def test_serve_deleted_image_not_linked_to_similar_file():
    for file in ("1.jpg", "2.jpg"):
        write_image(Path("images", file))
    write_captions("captions.csv", ["1.jpg", "2.jpg"])
    run_serve()
    run_arena("withdraw", "--image", "1.jpg")
    Path("images/1.jpg").unlink()
    write_image(Path("images/batch2/1.jpg"))
    run_serve()
    write_captions("more.csv", ["batch2/1.jpg"])
    assert "images 1," in run_arena("add", "more.csv")
    run_serve()
    assert get_image_files(open_database(Path("arena.db")))["1.jpg"] == "1.jpg"


def test_serve_converted_image_keeps_id(tmp_path):
    db, _ = open_study(tmp_path, make_caption_rows())
    Path("images/scene0.png").rename("images/scene0.jpg")
    assert "images 0," in run_serve()
    assert get_image_files(db)["scene0"] == "scene0.jpg"
