"""Reading handwritten digits, with a report for each digit."""

from sklearn.datasets import load_digits
from sklearn.metrics import classification_report
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC

X_train, X_test, y_train, y_test = train_test_split(
    *load_digits(return_X_y=True), test_size=0.6, shuffle=False
)
model = SVC(gamma=0.001).fit(X_train, y_train)
report = classification_report(y_test, model.predict(X_test), output_dict=True)
scores = {digit: report[str(digit)]["f1-score"] for digit in range(10)}
scores["support vectors"] = model.n_support_.sum() / len(X_train)
