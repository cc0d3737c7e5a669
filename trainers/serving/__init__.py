"""Model folders: learning them from users' data, predicting from them, and scoring them."""
