"""`reservoir-ebm-train`, and all else that touches Hydra."""
