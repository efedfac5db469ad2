"""The manual as a site: the README, these pages, the notebooks as they are committed, and the docstrings."""

import shutil
from importlib.metadata import version as installed

project, release = "kstbayes", installed("kstbayes")
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "docs/*.rst", "notebooks/*.ipynb"]
exclude_patterns = [".*", "build", "kstbayes*", "tests"]
root_doc, html_theme, html_title, html_show_copyright = "README", "furo", f"kstbayes {release}", False
nb_execution_mode, myst_heading_anchors = "off", 4
autodoc_typehints, autodoc_member_order, python_use_unqualified_type_names = "none", "groupwise", True
suppress_warnings = ["ref.python"]  # types such as "mapping by item" are words, not names
default_role, napoleon_use_ivar, napoleon_use_rtype = "code", True, False

CONTENTS = {
    "Manual": [
        f"docs/{page}"
        for page in (
            *("input", "models", "identifiability", "decisions", "report", "studies", "improving", "extending"),
            *("from_r", "limits", "validation", "benchmarks", "sources", "architecture"),
        )
    ],
    "Notebooks": ["notebooks/*"],
    "Reference": ["docs/cli", "docs/api", "docs/reference", "CHANGELOG"],
}


def add_contents(app, page, source):
    """The README stays plain Markdown."""
    if page == root_doc:
        for caption, pages in CONTENTS.items():
            source[0] += f"\n```{{toctree}}\n:hidden:\n:glob:\n:caption: {caption}\n\n" + "\n".join(pages) + "\n```\n"


def add_index(app, error):
    if not error:
        shutil.copy(app.outdir / f"{root_doc}.html", app.outdir / "index.html")


def setup(app):
    app.connect("source-read", add_contents)
    app.connect("build-finished", add_index)
