"""ParetoVAE as a scikit-learn estimator."""

from collections.abc import Collection, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_array, check_scalar
from sklearn.utils.validation import check_is_fitted

from paretovae._support import limits
from paretovae._support.arrays import Floats
from paretovae.errors import InputError
from paretovae.tabular import storage, validation
from paretovae.tabular.copula import MixtureCopula
from paretovae.tabular.dense import DenseDistribution
from paretovae.tabular.fitting import fit_table
from paretovae.tabular.rules import Ranges
from paretovae.tabular.schema import Schema
from paretovae.tabular.sparse import SparseDistribution


class ParetoVAE(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A generative model of a heavy-tailed table: samples, imputations, log-densities and latents.

    Each column has its own marginal distribution with generalised Pareto tails. By default the
    columns of most dense tables are joined by a mixture of t distributions, a copula that does not
    use the paper's network. A table may contain amounts, counts, labels and missing values.
    docs/estimator.md is the user guide.

    `nu`, `noise`, `hidden`, `n_steps` and `device` configure the network. If one of them is set
    and the fit is a copula, `fit` warns.

    Args:
        n_components: the latent size, by default the number of columns up to 32, and for "vae" up
            to a sixth of a dense table's rows. If it is set, it also limits the common factors of
            each mixture component.
        method: "vae" samples and scores through the paper's network, and "copula" through the
            mixture. "auto" fits the copula to a dense table, unless a network is tried and has the
            higher held-out likelihood. A sparse matrix always uses the network.
        bounds: {name: (low, high)}, for columns whose support cannot be inferred. None is
            unbounded. An array's columns are named 0, 1 and so on.
        categorical: the columns to model as labels, with every label stored. In other columns,
            labels with fewer than ten rows are pooled as "(other)", which `sample` and
            `inverse_transform` return and `given` accepts, but `impute` never draws.
        nu: ν, the degrees of freedom of the symPareto prior in the network's loss, greater than 1.
        noise: the decoder's noise, in standard deviations of a column's normal scores.
        hidden: the hidden layer widths. By default (64, 64) up to 16 columns, (128, 128) above,
            and (64,) for a sparse matrix.
        n_steps: training steps, by default 200 to 1,500 according to the table's size. If it is
            set, a dense table's network is trained even if no improvement is expected.
        device: a torch device for training. By default CUDA if it is usable.
        verbose: show a progress bar once training or scoring has taken a few seconds.
        random_state: a seed or a RandomState, which fixes the fit and subsequent samples.

    Attributes:
        method_: "vae" or "copula", whichever gives the samples and the scores.
        rules_: a description of each rule that all training rows, and all samples, satisfy.
        left_out_: the columns that are not modelled, such as ids, each with the reason.
        n_components_: the latent size.
        n_features_in_: the number of columns that `fit` was given.
        feature_names_in_: their names, if all are strings.

    Examples:
        >>> losses = np.random.default_rng(0).pareto(2, (500, 3))
        >>> model = ParetoVAE(random_state=0).fit(losses)
        >>> model.method_, model.sample(10).shape
        ('copula', (10, 3))
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        method: Literal["auto", "vae", "copula"] = "auto",
        bounds: Mapping[Any, tuple[float | None, float | None]] | None = None,
        categorical: Collection[Any] | None = None,
        nu: float = 3.1,
        noise: float = 0.1,
        hidden: Sequence[int] | None = None,
        n_steps: int | None = None,
        device: str | None = None,
        verbose: bool = True,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.method = method
        self.bounds = bounds
        self.categorical = categorical
        self.nu = nu
        self.noise = noise
        self.hidden = hidden
        self.n_steps = n_steps
        self.device = device
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the joint distribution of the columns. All-missing rows are ignored.

        Args:
            X: a DataFrame, an array of numbers, or a sparse matrix, which stays sparse.
            y: ignored.

        Returns:
            The estimator.

        Raises:
            InputError: a ValueError, if a parameter or X is invalid.

        Examples:
            >>> loss = np.random.default_rng(0).pareto(2, 200)
            >>> table = pd.DataFrame({"loss": loss, "with tax": 1.2 * loss})
            >>> ParetoVAE(random_state=0).fit(table).rules_
            ['with tax = 1.2 × loss']
        """
        self.__dict__.pop("distribution_", None)  # a failed fit must leave the estimator unfitted
        config = validation.validate_parameters(self.get_params())
        table = validation.validate_training_table(self, X, self.categorical is not None)
        distribution: DenseDistribution | SparseDistribution
        if sparse.issparse(table):
            if config.bounds or config.categorical or config.method == "copula":
                raise InputError(
                    "bounds, categorical and method='copula' require a dense X, got a sparse matrix"
                )
            schema = Schema.from_sparse(list(getattr(self, "feature_names_in_", [])))
            distribution = SparseDistribution.fit(table, config)
        else:
            is_frame = isinstance(X, pd.DataFrame)
            schema = Schema.from_table(table, is_frame, config.categorical, config.bounds)
            schema.log_column_warnings()
            schema, distribution = fit_table(table, schema, config)
            if isinstance(distribution.copula, MixtureCopula):
                validation.warn_about_network_parameters(
                    self.get_params(), ParetoVAE().get_params(), distribution.autoencoder.is_trained
                )
        self._set_fitted_state(schema, distribution, config.seed)
        return self

    def transform(self, X: Any) -> Floats:
        """Encode rows as latents.

        Args:
            X: rows with the columns of the fit. A missing value gets its conditional median.

        Returns:
            The encoder's location for each row, in units of its optimal scale k.

        Examples:
            >>> losses = np.random.default_rng(0).pareto(2, (100, 3))
            >>> ParetoVAE(2).fit(losses).transform(losses).shape
            (100, 2)
        """
        rows = self._validate_rows(X)
        return self.distribution_.encode(rows)

    def inverse_transform(self, X: Any) -> Any:
        """Decode latents into rows.

        Args:
            X: latents of shape (n_samples, n_components_).

        Returns:
            Dense rows in the container and dtypes of the training data.

        Examples:
            >>> losses = np.random.default_rng(0).pareto(2, (100, 3))
            >>> model = ParetoVAE().fit(losses)
            >>> np.allclose(model.inverse_transform(model.transform(losses)), losses, rtol=1e-3)
            True
        """
        check_is_fitted(self)
        latents = check_array(X, dtype=np.float64)
        if latents.shape[1] != self.n_components_:
            raise InputError(f"X must have {self.n_components_} columns, got {latents.shape[1]}")
        index = X.index if isinstance(X, pd.DataFrame) else None
        return self.schema_.decode(self.distribution_.decode(latents), index)

    def sample(
        self,
        n_samples: int = 1,
        random_state: int | None = None,
        *,
        given: Mapping[Any, Any] | None = None,
    ) -> Any:
        """Draw new rows. Successive calls differ unless `random_state` is set.

        Args:
            n_samples: the number of rows.
            random_state: a seed for this call.
            given: conditions that all rows satisfy, as {column: value} or {column: (low, high)}.
                A range is closed, and None is unbounded.

        Returns:
            Rows in the container and dtypes of the training data, without missing values.

        Raises:
            InputError: if the conditions are unsatisfiable, or the sample exceeds the size limit.

        Examples:
            >>> model = ParetoVAE().fit(np.random.default_rng(0).pareto(2, (100, 3)))
            >>> bool(model.sample(50, given={0: (100, None)})[:, 0].min() >= 100)
            True
        """
        check_is_fitted(self)
        check_scalar(n_samples, "n_samples", Integral, min_val=1)
        rng = self._get_rng(random_state)
        if isinstance(self.distribution_, SparseDistribution) and not given:
            return self.distribution_.sample(n_samples, rng)
        distribution = self._get_dense_distribution("given")
        limits.require_table_size(n_samples, distribution.column_count, "the sample")
        ranges = self._parse_conditions(given, distribution)
        return self.schema_.decode(distribution.sample(n_samples, rng, ranges))

    def impute(self, X: Any, random_state: int | None = None) -> Any:
        """Sample each missing value conditionally on the observed values of its row.

        Args:
            X: rows with the columns of the fit. It is not modified.
            random_state: a seed for this call. Several seeds give multiple imputations.

        Returns:
            A copy of X whose modelled columns are complete. Observed cells, the index and other
            columns are unchanged, and so is each dtype that can represent the imputed values.

        Examples:
            >>> model = ParetoVAE().fit(np.random.default_rng(0).pareto(2, (100, 2)))
            >>> bool(np.isfinite(model.impute([[1.5, np.nan]])).all())
            True
        """
        values = self._validate_rows(X)
        distribution, rng = self._get_dense_distribution("impute"), self._get_rng(random_state)
        imputed = distribution.impute(values, self.schema_.pooled_indices, rng)
        return self.schema_.fill_missing(X.toarray() if sparse.issparse(X) else X, values, imputed)

    def score_samples(self, X: Any) -> Floats:
        """Compute the log-density of each row.

        Args:
            X: rows with the columns of the fit. Missing values are marginalized.

        Returns:
            Each row's log-density in the data's units; for counts and labels, its log-probability.
            A pooled label has the pool's probability, divided by its number of labels.
            A value outside the support contributes about −100 instead of −∞. Violating a rule of
            n training rows contributes −4 log n, or for an order at most −log n. An atom among
            amounts is spread over at most a tenth of the IQR, so units do not affect the ranking.

        Examples:
            >>> model = ParetoVAE().fit(np.random.default_rng(0).pareto(2, (100, 2)))
            >>> inlier, outlier = model.score_samples([[0.5, 0.5], [0.5, 500.0]])
            >>> bool(inlier > outlier)
            True
        """
        rows = self._validate_rows(X)
        scores = self.distribution_.log_prob(rows, self.seed_, self.verbose)
        for j, index in self.schema_.pooled_indices.items():  # pooled labels are equiprobable
            scores -= (rows[:, j] == index) * np.log(self.schema_.fields[j].pooled_count)
        return scores

    def score(self, X: Any, y: Any = None) -> float:
        """Compute the mean log-density, which GridSearchCV maximises.

        Args:
            X: rows with the columns of the fit.
            y: ignored.

        Returns:
            The mean of `score_samples`.

        Examples:
            >>> train, test = np.random.default_rng(0).uniform(0, 1, (2, 500, 1))
            >>> abs(ParetoVAE().fit(train).score(test)) < 0.05
            True
        """
        return float(self.score_samples(X).mean())

    def save(self, path: Path | str) -> None:
        """Write the fitted estimator to one file, atomically.

        Args:
            path: the file, which is replaced if it exists.

        Examples:
            >>> import tempfile
            >>> with tempfile.TemporaryDirectory() as directory:
            ...     ParetoVAE().fit([[1.5], [2.0], [9.1]]).save(f"{directory}/my.model")
        """
        check_is_fitted(self)
        parameters = self.get_params()
        if not isinstance(self.random_state, Integral):
            parameters["random_state"] = None
        for name, container in (("bounds", dict), ("categorical", list)):
            if parameters[name] is not None and not isinstance(parameters[name], tuple):
                parameters[name] = container(parameters[name])
        state = storage.EstimatorState(parameters, self.seed_, self.schema_, self.distribution_)
        storage.write_state(Path(path), state)

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Load an estimator of this or any earlier release. No code in the file is run.

        Args:
            path: a file that `save` or `paretovae fit` wrote.

        Returns:
            The fitted estimator.

        Raises:
            InputError: if the file is corrupt, contains no estimator, or has a newer format.

        Examples:
            >>> import tempfile
            >>> with tempfile.TemporaryDirectory() as directory:
            ...     ParetoVAE(2).fit([[1.5], [2.0], [9.1]]).save(f"{directory}/my.model")
            ...     ParetoVAE.load(f"{directory}/my.model")
            ParetoVAE(n_components=2)
        """
        try:
            state = storage.read_state(Path(path))
            estimator = cls(**state.parameters)
            estimator._set_fitted_state(state.schema, state.distribution, state.seed)
        except InputError:
            raise
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"{path} contains an invalid estimator: {error!r}") from error
        return estimator

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "distribution_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _set_fitted_state(
        self, schema: Schema, distribution: DenseDistribution | SparseDistribution, seed: int
    ) -> None:
        self.schema_, self.distribution_, self.seed_ = schema, distribution, seed
        self.n_features_in_ = len(schema.names) or distribution.column_count
        if schema.names and all(isinstance(name, str) for name in schema.names):
            self.feature_names_in_ = np.array(schema.names, dtype=object)
        self.n_components_ = self._n_features_out = distribution.latent_size
        self.left_out_, names = schema.excluded, schema.display_names
        rules, self.method_ = [], "vae"
        if isinstance(distribution, DenseDistribution):
            rules = distribution.rules
            self.method_ = "copula" if isinstance(distribution.copula, MixtureCopula) else "vae"
        self.rules_ = [
            text for rule in rules for text in rule.format_descriptions(names, schema.fields)
        ]
        self._rng = np.random.default_rng(None if self.random_state is None else [seed, 1])

    def _validate_rows(self, X: Any) -> Any:
        check_is_fitted(self)
        if isinstance(self.distribution_, SparseDistribution):
            return validation.validate_sparse_rows(self, X)
        return validation.encode_dense_rows(self, X, self.schema_)

    def _get_rng(self, random_state: Any) -> np.random.Generator:
        return self._rng if random_state is None else np.random.default_rng(random_state)

    def _get_dense_distribution(self, feature: str) -> DenseDistribution:
        if not isinstance(self.distribution_, DenseDistribution):
            raise InputError(f"{feature} requires a fit to a dense table, got a sparse fit")
        return self.distribution_

    def _parse_conditions(self, given: Any, distribution: DenseDistribution) -> Ranges | None:
        if given is not None and not isinstance(given, Mapping):
            raise InputError(f"given must map columns to values or ranges, got {given!r}")
        if not given:
            return None
        ranges = self.schema_.parse_ranges(given, "given")
        for j, name in enumerate(self.schema_.field_names):
            if name in given and not distribution.intersects_support(j, *ranges[j]):
                raise InputError(f"column {name!r} never takes {given[name]!r} in this model")
        return Ranges(*np.array(ranges).T[:, None])
