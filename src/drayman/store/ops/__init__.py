"""Store operations, each written once as `Steps` for either driver to run."""
