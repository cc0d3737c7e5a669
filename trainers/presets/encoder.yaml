small:
  backbone: sentence-transformers/all-MiniLM-L6-v2
base:
  backbone: sentence-transformers/all-mpnet-base-v2
paper:
  backbone: princeton-nlp/sup-simcse-roberta-base
