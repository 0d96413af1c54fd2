"""How much working memory a model needs, and where it goes."""
