"""What every estimator shares: checks of parameters and of X, tags, and predicting.

An estimator validates and stores. Its `fit` leaves `predictor_`, a plain record that does all the
predicting, so that a saved model needs neither the learner nor scikit-learn:

    def fit(self, X, y, sample_weight=None):
        X = self._check_fit_input(X)
        labels = self._fit_labels(y, X.shape[0])
        self.predictor_ = solve(X, labels.y, row_weights(labels, sample_weight, self.class_weight))
        return self

Under `@hyperparameters()`, each annotated field of an estimator is a parameter of its `__init__`.
Any other annotation in its body must be a `ClassVar`.
"""

import inspect
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, assert_all_finite
from sklearn.utils.validation import check_is_fitted, validate_data

from classwise.classifiers.arrays import Matrix, as_matrix, is_finite
from classwise.classifiers.fitting import all_or_nothing
from classwise.classifiers.inputs import Labels, encode_labels
from classwise.classifiers.parameters import COMMON_RULES, Rule
from classwise.classifiers.scoring import row_argmax
from classwise.runtime.outputs import split_outputs

_FLOATS = (np.float64, np.float32)


def _as_plain_floats(X: Any, takes_sparse: bool) -> Matrix | None:
    """Return the floats of an array, CSR matrix or pandas frame that needs no other check."""
    if getattr(X, "ndim", None) != 2 or not all(X.shape):
        return None
    if hasattr(X, "iloc"):
        dtypes = set(X.dtypes.to_numpy())
        if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
            return None
        return X.to_numpy(np.float32 if np.result_type(*dtypes) == np.float32 else np.float64)
    plain = type(X) is np.ndarray or (takes_sparse and issparse(X) and X.format == "csr")
    return X if plain and X.dtype in _FLOATS else None


class Estimator(BaseEstimator):
    """Checks parameters and X. Subclasses say what they accept in the class attributes."""

    _rules: ClassVar[dict[str, Rule]] = {}
    _fitted_attribute: ClassVar[str] = "predictor_"  # Present once the estimator is fitted.
    _takes_sparse: ClassVar[bool] = False
    _takes_nan: ClassVar[bool] = False
    _takes_outputs: ClassVar[bool] = False  # A 2-D target.
    _takes_fortran: ClassVar[bool] = False

    n_jobs: int | None = None
    n_features_in_: int
    predictor_: Any

    def __init_subclass__(cls, **keywords: Any) -> None:
        if inspect.isfunction(fit := vars(cls).get("fit")):
            cls.fit = all_or_nothing(fit)
        super().__init_subclass__(**keywords)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._takes_sparse
        tags.input_tags.allow_nan = self._takes_nan
        tags.target_tags.multi_output = self._takes_outputs
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted_attribute in vars(self)

    def as_sklearn(self) -> Any:
        """Convert to scikit-learn's class of the same name, for tools that take only those.

        Returns
        -------
        estimator
            A fitted, independent copy with the same predictions, which loads without classwise.
            It takes only the input that its class does, and its nearest neighbours settle ties
            in their own way.

        Raises
        ------
        ValueError
            If scikit-learn cannot express this model. The message says why.
        """
        from classwise.classifiers.twins.convert import as_sklearn  # It imports every twin.

        check_is_fitted(self)
        return as_sklearn(self)

    def _check_parameters(self) -> None:
        values = vars(self)
        for name, rule in (COMMON_RULES | self._rules).items():
            if name in values and not rule.accepts(values[name]):
                raise ValueError(
                    f"The {name!r} parameter of {type(self).__name__} must be {rule.description}, "
                    f"not {values[name]!r}."
                )

    def _check_fit_input(self, X: Any, reset: bool = True, finite: bool = True) -> Matrix:
        """Check the parameters and X. With `reset=False`, X must match the earlier features."""
        self._check_parameters()
        return self._check_X(X, reset, finite)

    def _check_predict_input(self, X: Any, finite: bool = True) -> Matrix:
        """Check that the estimator is fitted, and that X has the features seen in `fit`."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._check_X(X, False, finite)

    def _check_X(self, X: Any, reset: bool, finite: bool) -> Matrix:
        """Return X in the kernels' form.

        A caller whose own first pass shows NaN and infinity can save this one with `finite=False`,
        and call `_check_finite` on seeing any.
        """
        # scikit-learn's checks take longer than a small fit, so plain float input skips them.
        values = _as_plain_floats(X, self._takes_sparse)
        if values is None:
            sparse = "csr" if self._takes_sparse else False
            values = validate_data(
                self, X, reset=reset, accept_sparse=sparse, dtype=_FLOATS, ensure_all_finite=False
            )
        elif not self._has_fitted_feature_names(X):
            validate_data(self, X, reset=reset, skip_check_array=True)
        elif reset:
            self.n_features_in_ = values.shape[1]
        elif values.shape[1] != getattr(self, "n_features_in_", None):
            validate_data(self, X, reset=False, skip_check_array=True)
        X = as_matrix(values, self.n_jobs, self._takes_fortran)
        if finite:
            self._check_finite(X)
        return X

    def _has_fitted_feature_names(self, X: Any) -> bool:
        """Return whether X has the column names of the last fit, or neither has any."""
        known = getattr(self, "feature_names_in_", None)
        if not hasattr(X, "columns"):
            return known is None
        return known is not None and X.columns.tolist() == known.tolist()

    def _check_finite(self, X: Matrix) -> None:
        if not is_finite(X, self._takes_nan, self.n_jobs):
            name = type(self).__name__
            assert_all_finite(X, allow_nan=self._takes_nan, estimator_name=name, input_name="X")


class Classifier(ClassifierMixin, Estimator):
    """Adds label handling. With several outputs, `classes_` is a list of arrays, one for each."""

    classes_: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self._takes_outputs
        return tags

    def _fit_labels(self, y: Any, n_samples: int) -> Labels:
        """Check the target, and set `classes_`."""
        labels = encode_labels(y, n_samples, self._takes_outputs)
        self.classes_ = labels.classes if len(labels.classes) > 1 else labels.classes[0]
        return labels

    def _partial_fit_labels(self, y: Any, n_samples: int, classes: Any) -> Labels:
        """Check a batch's target against `classes`, which the first call must give."""
        if not hasattr(self, "classes_"):
            if classes is None:
                raise ValueError("classes must be passed on the first call to partial_fit.")
            self.classes_ = np.unique(classes)
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(
                f"classes={classes!r} is not the same as on the first call to partial_fit, "
                f"which had {self.classes_!r}."
            )
        return encode_labels(y, n_samples, known=self.classes_)

    def _labels_from_scores(self, scores: Any) -> np.ndarray:
        """Return the labels of the highest scores: probabilities, margins, or a list of those."""
        if isinstance(self.classes_, list):
            pairs = zip(self.classes_, scores, strict=True)
            return np.column_stack([classes[part.argmax(axis=1)] for classes, part in pairs])
        indices = (scores > 0).astype(np.intp) if scores.ndim == 1 else row_argmax(scores)
        return self.classes_.take(indices)


class ProbabilisticClassifier(Classifier):
    """A classifier whose `predict` is the most probable class of `predict_proba`."""

    def predict_proba(self, X: Any) -> Any:
        """Predict the probability of each class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples. Sparse input needs an estimator that accepts it in `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Columns follow `classes_`. With several outputs, a list with one such array for each.
        """
        X = self._check_predict_input(X)
        proba = self.predictor_.predict_proba(X, self.n_jobs)
        if isinstance(self.classes_, list):  # The predictor puts the outputs side by side.
            return split_outputs(proba, [len(c) for c in self.classes_])
        return proba

    def predict_log_proba(self, X: Any) -> Any:
        """Predict the natural logarithm of each class's probability.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples. Sparse input needs an estimator that accepts it in `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The logarithm of `predict_proba`. With several outputs, a list of such arrays.
        """
        proba = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return [np.log(part) for part in proba] if isinstance(proba, list) else np.log(proba)

    def predict(self, X: Any) -> np.ndarray:
        """Predict the most probable class of each sample.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples. Sparse input needs an estimator that accepts it in `fit`.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
            Labels from `classes_`.
        """
        return self._labels_from_scores(self.predict_proba(X))
