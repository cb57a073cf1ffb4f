"""The autoencoder for tables, which fills in each column from the others."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tidegauge.detectors.design import Float32Array, Integers
from tidegauge.detectors.layers import AdamState
from tidegauge.detectors.pretraining import compiled
from tidegauge.detectors.pretraining.autoencoder import Autoencoder
from tidegauge.detectors.pretraining.formulas import Formulas
from tidegauge.detectors.threads import in_threads
from tidegauge.detectors.training import Adam, Linear, chunk_rows, runs_compiled

_MASKS = 32
_SOURCES = 10
_EXACT = 0.01
_CHUNK_VALUES = 2**25
_T4_OVER_NORMAL = math.log(3 / 8 * math.sqrt(2 * math.pi))


class MaskedAutoencoder(Autoencoder):
    """Predicts a distribution for every cell of a row, each with its own column masked.

    A cell's residual is log p(value) - log p(value | the rest of its row). It is negative where
    the row explains the value, and large where a value from any other row would fit as well. That
    puts numbers, levels and nulls on one scale.

    The network gives a number's location and spread, and the odds of a flag, which is any feature
    with two values. A number's ``formulas`` are mixed with it, each as far as it fits.

    Past 32 columns, every 32nd shares a mask. The first layer is a sum over the masks' groups of
    features, so one pass yields them all, by taking each group's part away in turn.

    Attributes
    ----------
    columns
        The label of each column that has a residual.
    owners
        The position in ``columns`` of each feature's.
    slots, places
        The features under each mask, padded to one length, and where each feature is in that table.
    flags, midpoints, base_odds
        Whether each feature is a flag, the value between its two, and the log odds of the higher.
    unknown
        Added to features that stand in for their numbers: 0, or infinity if they are only ranks.
    shares
        The weights of the mixture: the network's for each column, then each formula's.
    """

    columns: Tensor
    owners: Tensor
    number_features: Tensor
    slots: Tensor
    places: Tensor
    filled: Tensor
    flags: Tensor
    midpoints: Tensor
    base_odds: Tensor
    shares: Tensor
    unknown: Tensor

    def __init__(
        self,
        sample: Tensor,
        owners: Integers,
        number_features: Integers,
        *,
        width: int,
        rng: np.random.Generator,
        ranked: bool = False,
    ) -> None:
        super().__init__(sample, width=width, rng=rng)
        columns, owners = np.unique(owners, return_inverse=True)
        groups = owners % _MASKS
        sizes = np.bincount(groups)
        filled = np.arange(sizes.max()) < sizes[:, None]
        slots = np.zeros(filled.shape, np.int64)
        slots[filled] = np.argsort(groups, kind="stable")
        scaled = self.scaler(sample)
        low, high = scaled.aminmax(dim=0)
        flags = ((scaled == low) | (scaled == high)).all(0)
        midpoints = (low + high) / 2
        buffers = {
            "columns": columns,
            "owners": owners,
            "number_features": number_features,
            "slots": slots,
            "places": np.flatnonzero(filled)[np.argsort(slots[filled])],
            "filled": filled[:, :, None].astype(np.float32),
            "flags": flags,
            "midpoints": midpoints,
            "unknown": math.inf if ranked else 0.0,
            "base_odds": (scaled > midpoints).float().mean(0).logit(1e-3) * flags,
            "shares": torch.ones(len(columns)),
        }
        for name, values in buffers.items():
            self.register_buffer(name, torch.as_tensor(values))
        masks = 0.3 * rng.standard_normal((len(sizes), 1, width), dtype=np.float32)
        self.masks = nn.Parameter(torch.from_numpy(masks))
        self.spread, self.formulas = Linear(width, len(owners)), Formulas()
        for parameter in (*self.spread.parameters(), *self.decoder.parameters()):
            nn.init.zeros_(parameter)
        self.to(sample.device)

    def forward(self, rows: Tensor) -> Tensor:
        """The network's value for each cell, from the other columns of its row."""
        scaled = self.scaler(rows)
        location, _ = self._predict(scaled)
        share = (2 * location + self.base_odds).sigmoid()
        # A flag's two values lie either side of its midpoint, and each row holds one of them.
        flags = self.midpoints + (2 * share - 1) * (scaled - self.midpoints).abs()
        return flags.where(self.flags, location) * self.scaler.scale + self.scaler.centre

    def objective(self, sample: Tensor, numbers: Tensor) -> Callable[[Tensor], Tensor]:
        """The loss on a batch of these rows, given by their positions.

        It is Laplace's negative log likelihood, weighted by the root of the predicted spread so
        that hard rows are not given up on (Seitzer et al. 2022), or cross-entropy for a flag.
        """
        scaled, present = self.scaler(sample), self._present(numbers)

        def loss(batch: Tensor) -> Tensor:
            rows = scaled.index_select(0, batch)
            location, log_spread = self._predict(rows)
            laplace = (rows - location).abs() * (-log_spread).exp() + log_spread
            laplace = laplace * (log_spread.detach() / 2).exp()
            losses = self._cross_entropy(rows, location).where(self.flags, laplace)
            return (losses * present.index_select(0, batch)).mean()

        return loss

    def fit_network(self, sample: Tensor, numbers: Tensor, batches: Tensor, rate: float) -> None:
        """Minimise ``objective`` on batches of these rows."""
        if not sample.is_cpu:
            adam, loss = Adam(self.parameters(), rate=rate), self.objective(sample, numbers)
            self.losses = tuple(adam.minimise(loss, batches, anneal=True).tolist())
            return
        order, edges = self._sorted_features()
        scaled, present = self.scaler(sample).numpy(), self._present(numbers).numpy()
        flags = tuple(each[order].numpy() for each in (self.flags, self.midpoints, self.base_odds))

        def take_steps(some: Tensor, rates: Float32Array, adam: AdamState) -> Float32Array:
            rows = (each.take(some, 0).take(order, 2) for each in (scaled, present))
            return compiled.train(*rows, flags, edges, self.width, rates, adam)

        weights = self.sorted_parameters()
        losses = Adam(weights, rate=rate).minimise_compiled(take_steps, batches, anneal=True)
        self.losses = tuple(losses.tolist())
        self._set_parameters(weights)

    def sorted_parameters(self) -> list[Tensor]:
        """Copies for the compiled code: features are sorted by mask, and the two heads are one."""
        (first, second, last), order = self._layers(), self._sorted_features()[0]
        heads = torch.stack([last.weight, self.spread.weight], 1)[order]
        biases = torch.stack([last.bias, self.spread.bias], 1)[order]
        shared = first.bias, self.masks, second.weight, second.bias
        return [first.weight.T[order].contiguous(), *map(torch.clone, shared), heads, biases]

    def _set_parameters(self, weights: list[Tensor]) -> None:
        """The reverse of ``sorted_parameters``."""
        (first, second, last), order = self._layers(), self._sorted_features()[0]
        first.weight.T[order], *shared, heads, biases = weights
        for parameter, values in zip(
            (first.bias, self.masks, second.weight, second.bias), shared, strict=True
        ):
            parameter.copy_(values)
        last.weight[order], self.spread.weight[order] = heads.unbind(1)
        last.bias[order], self.spread.bias[order] = biases.unbind(1)

    def _sorted_features(self) -> tuple[Tensor, Integers]:
        """The features in the order of their masks, and where each mask's start and end."""
        filled = self.filled[:, :, 0] > 0
        return self.slots[filled], np.append(0, filled.sum(1).cumsum(0))

    def _layers(self) -> list[Linear]:
        layers = *self.encoder.children(), *self.decoder.children()
        return [each for each in layers if isinstance(each, Linear)]

    def fit_formulas(self, sample: Tensor, numbers: Tensor) -> None:
        """Find the formulas on the CPU, then the weights of each column's mixture by EM."""
        if numbers.shape[1] < 2:
            return
        self.formulas.fit(numbers.cpu()).to(sample.device)
        likelihoods = self._likelihoods(self.scaler(sample), numbers)
        owners = torch.cat([torch.arange(len(self.columns)).to(self.owners), self._formula_columns])
        shares = torch.ones_like(likelihoods[0])
        for _ in range(10):
            weighted = likelihoods * shares
            shares = (weighted / self._add_formulas(weighted)[:, owners]).mean(0)
        self.shares = shares.clamp(min=1e-3)

    def residuals(self, rows: Tensor, numbers: Tensor | None = None) -> Tensor:
        """Rows x ``columns``. Without the ``numbers`` of ranked rows, no formula is used."""
        if numbers is None:
            numbers = rows[:, self.number_features] + self.unknown
        size = chunk_rows(rows) if rows.is_cpu else max(_CHUNK_VALUES // self.masks.numel(), 1)
        chunks = list(zip(rows.split(size), numbers.split(size), strict=True))
        return torch.cat(in_threads(lambda chunk: self._mix(*chunk), chunks, on_cpu=rows.is_cpu))

    def sources(self, column: int, rows: Tensor, numbers: Tensor) -> dict[int, float]:
        """How far a column's mean residual rises when each of its likeliest sources is shuffled.

        Those are the columns in which the residual has the steepest slopes.
        """
        inputs = rows.clone().requires_grad_(), numbers.clone().requires_grad_()
        with torch.enable_grad():
            residuals = self._mix(*inputs)[:, column]
            slopes = torch.autograd.grad(residuals.sum(), inputs, materialize_grads=True)
        features, raw = (
            (slope * (each - each.roll(1, 0))).nan_to_num(0, 0, 0).float()
            for slope, each in zip(slopes, (rows, numbers), strict=True)
        )
        steepness = self._by_column(features.index_add(1, self.number_features, raw)).abs().mean(0)
        steepness[column] = -1
        likeliest = steepness.topk(min(_SOURCES, len(steepness) - 1)).indices
        shuffled = (self.owners == likeliest[:, None])[:, None]
        rises = self.residuals(
            rows.roll(1, 0).where(shuffled, rows).flatten(0, 1),
            numbers.roll(1, 0).where(shuffled[..., self.number_features], numbers).flatten(0, 1),
        )[:, column].view(len(likeliest), -1)
        return dict(zip(likeliest.tolist(), (rises - residuals).mean(1).tolist(), strict=True))

    def is_exact(self, label: int, *, rising: bool = False) -> bool:
        """Whether formulas give the column with that label almost exactly in nearly all rows.

        With ``rising``, only sums and products count, and not differences or ratios.
        """
        if not len(self.formulas.targets):
            return False
        exact = (self.formulas.misses < _EXACT) & (self.columns[self._formula_columns] == label)
        if rising:
            exact &= (self.formulas.coefficients[:, :-1] > -_EXACT).all(1)
        return bool(self.shares[len(self.columns) :][exact].sum() > 0.9)

    @property
    def _formula_columns(self) -> Tensor:
        return self.owners[self.number_features.tile(2)[self.formulas.targets.long()]]

    def _mix(self, rows: Tensor, numbers: Tensor) -> Tensor:
        likelihoods = self._likelihoods(self.scaler(rows), numbers.double())
        return -self._add_formulas(likelihoods * self.shares).log()

    def _add_formulas(self, parts: Tensor) -> Tensor:
        """Each column's sum of the network's part and its formulas'."""
        count = len(self.columns)
        given = self._formula_columns[:, None] == torch.arange(count, device=parts.device)
        return parts[:, :count] + parts[:, count:] @ given.float()

    def _likelihoods(self, scaled: Tensor, numbers: Tensor) -> Tensor:
        """exp(-residual) under the network for each column, then under each formula."""
        location, log_spread = self._predict(scaled)
        errors = (scaled - location) * (-log_spread).exp()
        # Student's t with four degrees of freedom, against a standard normal.
        ratios = 2.5 * (errors.square() / 4).log1p() + log_spread - scaled.square() / 2
        low, high = functional.softplus(self.base_odds), functional.softplus(-self.base_odds)
        flags = self._cross_entropy(scaled, location) - high.where(scaled > self.midpoints, low)
        cells = flags.where(self.flags, ratios - _T4_OVER_NORMAL)
        residuals = self._by_column(cells * self._present(numbers))
        if len(self.formulas.targets):
            formulas = self.formulas(numbers)
            formulas = formulas.where(~formulas.isnan(), residuals[:, self._formula_columns])
            residuals = torch.cat([residuals, formulas], 1)
        return (-residuals).clamp(-30, 30).exp()

    def _predict(self, scaled: Tensor) -> tuple[Tensor, Tensor]:
        """Each feature's location and log spread, from the features outside its mask."""
        if runs_compiled(scaled):
            order, edges = self._sorted_features()
            weights = nn.utils.parameters_to_vector(self.sorted_parameters()).numpy()
            rows = scaled.contiguous().numpy()
            both = compiled.predict(rows, order.numpy(), edges, self.width, weights)
            location, log_spread = torch.from_numpy(both)
            return location, log_spread.clamp(*compiled.LOG_SPREADS)
        (first, second, last), activation = self._layers(), functional.silu
        slots, shape = self.slots.flatten(), (*self.slots.shape, -1)

        def by_mask(by_feature: Tensor) -> Tensor:
            return by_feature.index_select(0, slots).view(shape)

        parts = torch.bmm((by_mask(scaled.T) * self.filled).mT, by_mask(first.weight.T))
        hidden = activation(parts.sum(0) + (first.bias + self.masks) - parts)
        hidden = activation(second(hidden)).mT
        location, log_spread = (
            torch.bmm(by_mask(head.weight), hidden).flatten(0, 1).index_select(0, self.places).T
            + head.bias
            for head in (last, self.spread)
        )
        return location, log_spread.clamp(*compiled.LOG_SPREADS)

    def _cross_entropy(self, scaled: Tensor, location: Tensor) -> Tensor:
        logits = 2 * location + self.base_odds
        return functional.softplus(torch.where(scaled > self.midpoints, -logits, logits))

    def _present(self, numbers: Tensor) -> Tensor:
        """Rows x features: 0 for the value of a number that is null, and otherwise 1."""
        ones = numbers.new_ones(len(numbers), len(self.owners), dtype=torch.float32)
        return ones.index_copy_(1, self.number_features, (~numbers.isnan()).float())

    def _by_column(self, features: Tensor) -> Tensor:
        sums = features.new_zeros(len(self.columns), len(features))
        return sums.index_put_((self.owners,), features.T, accumulate=True).T
