"""Linear classifiers: logistic regression, the linear SVM and stochastic gradient descent."""
