"""The pure core of fold-engine: no file, clock or network. Import it through `fold_engine`."""
