"""From site.toml to a static site. Importing it is cheap: the stages import torch only when they run."""
