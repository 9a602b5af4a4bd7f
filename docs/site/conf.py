"""Sphinx's settings for the site that `make docs` builds, from the repository's root."""

import sys
from pathlib import Path

import twinsvm

sys.path.insert(0, str(Path(__file__).parent))

project = "twinsvm"
release = twinsvm.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "manual"]

root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs/**"]
exclude_patterns = [".*", "build"]  # So that the environments are not searched.

# Read Markdown as GitHub does.
myst_enable_extensions = ["html_image", "strikethrough"]
myst_heading_anchors = 6
smartquotes = False
highlight_language = "text"
suppress_warnings = ["misc.highlighting_failure", "myst.header", "myst.strikethrough"]

default_role = "code"
autodoc_typehints = "none"  # The docstrings give the types, in words.
napoleon_google_docstring = False
napoleon_use_param = napoleon_use_rtype = False
napoleon_custom_sections = [("Attributes", "params_style")]
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"twinsvm {release}"
html_show_copyright = html_copy_source = html_use_index = html_domain_indices = False
html_static_path = ["static"]
html_css_files = ["site.css"]
