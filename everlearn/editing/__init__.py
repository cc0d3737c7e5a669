"""Operations on a model folder: learn, rename, remove, evaluate, export and pack."""
