"""The package as a whole: its layers, its documentation, and its installation."""

import annotationlib
import doctest
import importlib
import inspect
import os
import pkgutil
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv

import nbclient
import nbformat
import pytest

import kstbayes as kb
from kstbayes.api import results
from kstbayes.api.assessment import Assessment
from kstbayes.api.iita import ItemTreeAnalysis
from kstbayes.api.loading import _KINDS
from kstbayes.api.suggestions import ItemSuggestion
from kstbayes.api.trade_offs import TradeOff
from kstbayes.display import Finding
from kstbayes.estimation.maximum_likelihood import MaximumLikelihood
from kstbayes.evaluation.ignorability import Omissions
from kstbayes.evaluation.simpler_rules import SimplerRules
from kstbayes.identifiability.verdict import Identifiability
from kstbayes.persons.classification import Classification
from tests.support import ROOT, python_output, shared

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Methods of public classes that serve the package's own layers or PyMC. The manual names none of them.
FOR_THE_PACKAGE = {
    *("from_patterns", "patterns", "with_unanswered", "from_positions", "concentrations", "to_record"),
    *("is_next", "level_order", "rises", "named", "neighbour_keys", "step", "steps", "setup_chain"),
    *("curve", "log_curve", "log_slope", "design_sentences", "group_sentences", "fit_sentences", "caveats"),
}
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


def test_imports_go_one_way():
    script = "import sys; from importlinter.cli import lint_imports; sys.exit(lint_imports(no_cache=True))"
    result = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0 and "4 kept" in result.stdout, result.stdout


def test_docstring_examples():
    modules = [importlib.import_module(found.name) for found in pkgutil.walk_packages(kb.__path__, "kstbayes.")]
    results = [doctest.testmod(module) for module in modules]
    assert sum(result.attempted for result in results) > 10 and not any(result.failed for result in results)


def test_the_manual_names_the_whole_api_and_its_links_lead_somewhere():
    text = (ROOT / "docs" / "api.md").read_text()
    methods = [
        name for kind in (kb.Model, kb.Fit) for name in dir(kind) if name[0] != "_" and not hasattr(Finding, name)
    ]
    assert [name for name in [*kb.__all__, *methods] if not re.search(rf"\b{name}\b", text)] == []
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.slow] * (page.name in ("extending.md", "architecture.md")))
        for page in PAGES
        if "```python" in page.read_text()
    ],
)
def test_code_samples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for sample in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
        exec(sample, namespace)
    assert namespace["kb"] is kb


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebooks_are_committed_with_clean_outputs(path):
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    texts = [output.get("text", "") for cell in cells for output in cell.outputs]
    assert not any(re.search(r"Warning|site-packages|\.py:\d", text) for text in texts)


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebooks_run(path, monkeypatch):
    monkeypatch.setenv("KSTBAYES_DATA", str(shared("data", "rda").resolve()))
    monkeypatch.setenv("PISA2003", str(shared("data", "pisa2003", "responses.csv").resolve()))
    notebook = nbclient.execute(nbformat.read(path, 4), cwd=str(path.parent), timeout=900)
    texts = [output.get("text", "") for cell in notebook.cells for output in cell.get("outputs", [])]
    assert not any("ConvergenceWarning" in text for text in texts)


def test_every_library_that_is_imported_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = {re.match(r"[\w-]+", own)[0].replace("-", "_") for own in project["dependencies"] if ">=" in own}
    text = "\n".join(path.read_text() for path in (ROOT / "kstbayes").rglob("*.py"))
    imported = {"".join(found) for found in re.findall(r"^ *(?:import (\w+)|from (\w+)[\w.]* import )", text, re.M)}
    assert imported - declared - sys.stdlib_module_names == {"kstbayes"}


@pytest.mark.slow
def test_a_read_only_installation_without_a_home(tmp_path):
    """Plain files stand where the cache folders would be, which stops even the superuser."""
    shutil.copytree(ROOT / "kstbayes", tmp_path / "kstbayes", ignore=shutil.ignore_patterns("__pycache__"))
    for path in [tmp_path / "home", *(own.with_name("__pycache__") for own in tmp_path.rglob("__init__.py"))]:
        path.touch()
    kb.IRT("abc").simulate({"a": 1, "b": 0}, 100, seed=0).write(tmp_path / "answers.csv")
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path / "home")}
    command = [sys.executable, "-m", "kstbayes", *["fit", "answers.csv", "--model", "1pl", "--out", "o"]]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and (tmp_path / "o" / "report.html").exists(), done.stderr


@pytest.mark.parametrize(
    "source", [pytest.param("wheel", marks=pytest.mark.slow), pytest.param("git", marks=pytest.mark.thorough)]
)
def test_the_demo_runs_when_installed_outside_the_checkout(source, tmp_path):
    def run(*command, **options):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        return subprocess.run(
            command, cwd=tmp_path, env=environment, check=True, capture_output=True, text=True, **options
        ).stdout

    if source == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--outdir", "dist", ROOT)
        target = next((tmp_path / "dist").glob("*.whl"))
    elif shutil.which("git") and (ROOT / ".git").exists():
        target = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("needs git and a clone")
    venv.create(tmp_path / "env", with_pip=True)
    scripts = tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin")
    if source == "git":
        # The wheel's case installs every dependency afresh; this one borrows them to save minutes.
        site = run(scripts / "python", "-c", "import sysconfig; print(sysconfig.get_path('purelib'))").strip()
        (tmp_path / site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    run(scripts / "pip", "install", "--no-compile", *["--no-deps", "--ignore-installed"] * (source == "git"), target)
    assert str(tmp_path) in run(scripts / "python", "-c", "import kstbayes; print(kstbayes.__file__)")
    assert "trustworthy 94%" in run(scripts / "kstbayes", "demo")
    assert "not identified" in (tmp_path / "kstbayes-demo" / "report.html").read_text()


def public_callables():
    """The exported functions and classes, the results that they return, and the public methods of both."""
    modules = [getattr(kb, name) for name in kb.__all__ if inspect.ismodule(getattr(kb, name))]
    found = [getattr(kb, name) for name in kb.__all__]
    for module in set(modules) - {kb.parts}:
        own = [
            name
            for name, x in vars(module).items()
            if name[0] != "_" and getattr(x, "__module__", "") == module.__name__
        ]
        found += [getattr(module, name) for name in getattr(module, "__all__", own)]
    found += [
        Identifiability,
        MaximumLikelihood,
        Classification,
        *(own for own in vars(results).values() if getattr(own, "__module__", "") == results.__name__),
        Assessment,
        ItemSuggestion,
        TradeOff,
        Omissions,
        SimplerRules,
        ItemTreeAnalysis,
    ]
    for own in found:
        if inspect.isfunction(own):
            yield own
        elif inspect.isclass(own) and not issubclass(own, Exception):
            members = (getattr(own, name) for name in dir(own) if name[0] != "_" and name not in FOR_THE_PACKAGE)
            # `inspect.isroutine` would also accept a cached property.
            methods = (member for member in members if inspect.isfunction(member) or inspect.ismethod(member))
            yield from (method for method in methods if method.__module__.startswith("kstbayes"))


def test_no_class_attribute_shadows_a_name_in_an_annotation():
    """Deferred annotations see the whole class body, so a method hides the module or the type of the same name."""
    shadowed = []
    for module_info in pkgutil.walk_packages(kb.__path__, "kstbayes."):
        module = importlib.import_module(module_info.name)
        for _, owner in inspect.getmembers(module, inspect.isclass):
            if owner.__module__ != module.__name__:
                continue
            members = {
                name: getattr(member, "fget", getattr(member, "func", member)) for name, member in vars(owner).items()
            }
            for annotated in [owner, *filter(inspect.isroutine, members.values())]:
                annotations = annotationlib.get_annotations(annotated, format=annotationlib.Format.STRING)
                names = set(re.findall(r"(?<![\w.'])\w+", " ".join(annotations.values())))
                shadowed += [f"{annotated.__qualname__}: {name}" for name in names & members.keys()]
    assert shadowed == []


def test_public_docstrings_name_every_parameter_and_what_is_returned():
    lacking = set()
    for function in public_callables():
        text = inspect.getdoc(function) or ""
        signature = inspect.signature(function)
        section = text.partition("Parameters\n---")[2]
        if any(
            not re.search(rf"^[\w, *]*\b{name}\b", section, re.M) for name in signature.parameters if name != "self"
        ):
            lacking.add(f"{function.__qualname__}: parameters")
        if signature.return_annotation is not None and "Returns\n---" not in text:
            lacking.add(f"{function.__qualname__}: returns")
    assert sorted(lacking) == []
    for model in _KINDS.values():
        assert all(f"{section}\n---" in inspect.getdoc(model) for section in ("Parameters", "References", "Examples"))


@pytest.mark.slow
def test_the_site_holds_every_page_and_public_name(tmp_path):
    python_output("-m", "sphinx", "-q", "-W", "-c", "docs", ".", tmp_path)
    reference, search = ((tmp_path / own).read_text() for own in ("docs/reference.html", "searchindex.js"))
    lacking = [own.__qualname__ for own in public_callables() if f'.{own.__name__}"' not in reference]
    lacking += [name for name in kb.__all__ if f'kstbayes.{name}"' not in reference]
    assert lacking == [] and all(f'{page.stem}"' in search for page in (*PAGES, *NOTEBOOKS))
    assert (tmp_path / "index.html").exists()


def test_the_manual_shows_the_parts_that_the_tests_prove():
    text = (ROOT / "docs" / "architecture.md").read_text()
    sources = [path.read_text() for path in (ROOT / "tests" / "spec").glob("own_*.py")]
    assert len(sources) == 2 and all(source[source.index("class ") :] in text for source in sources)


def test_nothing_asks_a_model_for_its_kind():
    """The import contract rules out the parts' classes; this rules out the ways round it."""
    asking = re.compile(
        r"(hasattr|getattr|isinstance|type)\((\w+\.)*_?(spec|population|measurement)\b|spec\.name (==|!=|in)|spec: Any"
    )
    found = [path.name for path in (ROOT / "kstbayes").rglob("*.py") if asking.search(path.read_text())]
    assert sorted(found) == ["model.py", "table.py"]  # the constructor checks its arguments; a table looks them up
