"""Sphinx settings. `python run.py docs` builds the manual."""

import shutil
from pathlib import Path

import tidyuq

HERE = Path(__file__).parent
# Sphinx reads only what lies under docs/.
shutil.copytree(HERE.parent / "vignettes", HERE / "vignettes", dirs_exist_ok=True)

project = "tidyuq"
release = tidyuq.__version__
copyright = "2027, the tidyuq developers"

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
exclude_patterns = ["_build", "conf.py", "**/__pycache__"]
default_role = "py:obj"

nb_custom_formats = {".py": ["jupytext.reads", {"fmt": "py:percent"}]}
nb_execution_mode = "force"
nb_execution_timeout = 300
nb_execution_raise_on_error = True
nb_kernel_rgx_aliases = {".*": "python3"}
myst_heading_anchors = 3

autodoc_typehints = "none"
templates_path = ["_templates"]
# The protocols have further members, which serve tidyuq's own models and metrics.
MEMBERS = """columns shape seed mutate filter select head unnest split get_n_splits in_id out_id
fit model predict augment pipe apply read to_frame with_estimates take complete"""
autosummary_context = {"for_users": MEMBERS.split()}
# These would collide on a file system that ignores case.
autosummary_filename_map = {"tidyuq.Workflow": "tidyuq.Workflow-class"}

html_theme = "furo"
html_title = "tidyuq"
html_static_path = ["_static"]
html_css_files = ["frames.css"]
