"""The pytest plugins. Every pytest run loads `cases` and `snapshots`, so those two import the rest only on use."""
