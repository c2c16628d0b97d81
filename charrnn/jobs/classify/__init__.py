"""`classify`: giving rows their labels, with a bag of n-grams."""
