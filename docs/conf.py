"""Sphinx's settings. `make docs` builds from the top folder, so links are those of the clone."""

from hybrid import __version__

project, release = "hybrid-mil", __version__
root_doc = "docs/index"
include_patterns = ["*.md", "docs/**", "reports/*.md", "reports/*/*.md"]
exclude_patterns = [".*", "build", "runs", "reports/cohorts/data"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
suppress_warnings = ["toc.not_included"]  # the studies' reports are reached by links
default_role = "code"  # docstrings mark names as Markdown does
autodoc_typehints = "none"  # docstrings give the types in the users' words
napoleon_use_ivar = True
strip_signature_backslash = True  # or `classes_` loses its underscore
html_theme = "furo"
html_title = f"hybrid-mil {release}"
html_show_copyright = False
