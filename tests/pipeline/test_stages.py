"""dvc.yaml and the notebooks, checked without running them."""

import ast
import re
from pathlib import Path

import grimp
import nbformat
import pytest
import yaml

from capaudit.analyses.analysis import list_analyses
from capaudit.pipeline.output import find_notebook, list_notebooks
from capaudit.pipeline.site import redact_quoted_data

ROOT = Path(__file__).parents[2]
STAGES = {
    name: stage.get("do", stage)
    for name, stage in yaml.safe_load((ROOT / "dvc.yaml").read_text())["stages"].items()
}
SOURCES = list_notebooks(ROOT)
PUBLIC_MODULES = {"capaudit", "capaudit.notebook", "capaudit.notebook.general", "capaudit.plots"}
# These hold no logic that could change a result.
EXEMPT_MODULES = (
    "capaudit.errors",
    "capaudit.filesystem",
    "capaudit.overwrite",
    "capaudit.progress",
)


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph("capaudit", exclude_type_checking_imports=True, cache_dir=None)


def read_code(path):
    cells = nbformat.read(path, as_version=4).cells
    return "\n".join(cell.source for cell in cells if cell.cell_type == "code")


def find_missing_dependencies(stage, modules, graph):
    dependencies = [
        dep.replace("${package}", "capaudit").removesuffix(".py").replace("/", ".")
        for dep in stage["deps"]
    ]
    used = modules.union(*map(graph.find_upstream_modules, modules))
    return sorted(
        module
        for module in used
        if module != "capaudit"
        and not f"{module}.".startswith(
            tuple(f"{prefix}." for prefix in (*dependencies, *EXEMPT_MODULES))
        )
    )


@pytest.mark.parametrize("name", SOURCES)
def test_notebook_imports_only_public_modules(name):
    nodes = list(ast.walk(ast.parse(read_code(SOURCES[name]))))
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {
        alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names
    }
    package_modules = {module for module in modules if module.startswith("capaudit")}
    assert package_modules
    assert package_modules <= PUBLIC_MODULES


@pytest.mark.parametrize("name", SOURCES)
def test_notebook_is_dependency_of_its_stage(name):
    path = SOURCES[name].relative_to(ROOT)
    (stage,) = [stage for stage in STAGES.values() if any(map(path.is_relative_to, stage["deps"]))]
    assert {"${package}", "requirements.txt"} <= set(stage["deps"])
    assert stage is STAGES["analyse"] or name in stage["cmd"].split()


def test_score_stage_depends_on_imports_but_not_plots():
    graph = grimp.build_graph("capaudit", exclude_type_checking_imports=True, cache_dir=None)
    # Scoring reads no judge's log.
    graph.remove_import(importer="capaudit.api.sources", imported="capaudit.judge.verdicts")
    stage = STAGES["score"]
    assert find_missing_dependencies(stage, {"capaudit.pipeline.score_stage"}, graph) == []
    assert not [dep for dep in stage["deps"] if re.search("plots|report|judge|analyses", dep)]


def test_paper_stage_depends_on_imports(graph):
    assert find_missing_dependencies(STAGES["paper"], {"capaudit.paper.build"}, graph) == []


@pytest.mark.parametrize("name", [analysis.name for analysis in list_analyses()])
def test_find_notebook_returns_notebook_that_saves_analysis(name):
    code = read_code(find_notebook(name, ROOT))
    assert f'run_analysis(audit, "{name}")' in code
    assert re.search(rf"save_results\(.*\b{name}=", code, re.DOTALL)


def test_notebook_and_stage_counts_are_bounded():
    study_count = len(yaml.safe_load((ROOT / "params.yaml").read_text())["studies"])
    assert len(SOURCES) <= 14
    assert len(STAGES) - 2 + 2 * study_count <= 40


def test_imports_have_no_cycle(graph):
    assert [
        m
        for m in graph.modules
        if any(
            m in graph.find_upstream_modules(other)
            for other in graph.find_modules_directly_imported_by(m)
        )
    ] == []


def test_redact_quoted_data_replaces_only_tagged_outputs():
    output = nbformat.v4.new_output("stream", name="stdout", text="a caption")
    cells = [
        nbformat.v4.new_code_cell("", outputs=[output], metadata={"tags": tags})
        for tags in (["quotes-data"], [])
    ]
    redacted, retained = redact_quoted_data(nbformat.v4.new_notebook(cells=cells)).cells
    assert "a caption" not in str(redacted.outputs)
    assert retained.outputs == [output]


@pytest.mark.parametrize("path", SOURCES.values(), ids=SOURCES)
def test_executed_notebook_matches_source(path):
    source = nbformat.read(path, 4).cells
    executed = nbformat.read(ROOT / "notebooks" / "executed" / path.name, 4).cells
    written = [cell for cell in executed if "injected-parameters" not in cell.metadata["tags"]]
    assert [cell.source for cell in written] == [cell.source for cell in source]
    assert any(cell.get("outputs") for cell in executed)


@pytest.mark.parametrize("name", ["thumb", "imageinwords", "opera", "mllm-judge"])
def test_executed_notebooks_contain_no_caption(name, public_study):
    output = " ".join(path.read_text("utf-8") for path in ROOT.glob("notebooks/executed/*.ipynb"))
    words = re.findall(r"[a-z]+", output.lower())
    phrases = {tuple(words[start : start + 7]) for start in range(len(words))}
    openings = public_study(name).captions["caption"].str.lower().str.findall(r"[a-z]+").str[:7]
    assert phrases.isdisjoint(map(tuple, openings))


def test_tracked_outputs_persist():
    outs = [out for stage in STAGES.values() for entry in stage["outs"] for out in entry.items()]
    tracked = [
        settings for path, settings in outs if path.startswith(("figures", "paper", "notebooks"))
    ]
    assert tracked
    assert all(settings == {"cache": False, "persist": True} for settings in tracked)


@pytest.mark.parametrize("path", SOURCES.values(), ids=SOURCES)
def test_source_notebook_has_no_outputs_and_defaults_to_scratch(path):
    cells = [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in cells)
    (parameters,) = [cell.source for cell in cells if "parameters" in cell.metadata.get("tags", ())]
    assert "output = None" in parameters
