"""Rows stay paired, types keep their meaning, and a fit says what it was fitted to."""

import datetime
import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats
from sklearn.model_selection import permutation_test_score

import thetahat as th

pytestmark = pytest.mark.filterwarnings("ignore::thetahat.MissingDataWarning")


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 9, 200)
    return pd.DataFrame(
        {
            "x": x,
            "z": rng.normal(size=200),
            "w": rng.integers(1, 30, 200),
            "g": rng.integers(0, 5, 200),
            "y": 2 * x + rng.normal(size=200),
            "t": np.exp(0.3 * x) * rng.weibull(2, 200),
            "ended": rng.logistic(size=200) < x - 4,
        }
    )


def slope(fit):
    return list(fit.params.values())[1]


# Each call takes one column, or frame, from `other`.
PAIRS = {
    "event": lambda d, other: th.Censored.right(d.t, other.ended),
    "ends": lambda d, other: th.Censored(d.t, other.t + 100),
    "weights": lambda d, other: th.fit(d.t, "weibull", weights=other.w),
    "weights of censored": lambda d, other: th.fit(th.Censored.right(d.t, d.ended), "weibull", weights=other.w),
    "trials": lambda d, other: th.fit(d.g, "binomial", trials=other.w + 5),
    "limits": lambda d, other: th.fit(d.t, "weibull", truncation=(other.t / 1e6, None)),
    "labels": lambda d, other: th.fit(d.g, "categorical", weights=other.w),
    "vectors": lambda d, other: th.fit({"x": d.x, "y": other.y}, "multivariate_normal"),
    "compare": lambda d, other: th.compare(d.t, ["gamma"], weights=other.w),
    "by": lambda d, other: th.fit_groups(d.t, "gamma", other.g),
    "by, for vectors": lambda d, other: th.fit_groups({"x": d.x, "y": d.y}, "multivariate_normal", other.g),
    "dict": lambda d, other: th.regress("y ~ x", {"x": d.x, "y": other.y}),
    "offset": lambda d, other: th.regress("y ~ x", d, offset=other.z),
    "matrix": lambda d, other: th.regress_xy(d[["x"]], other.y),
    "new offset": lambda d, other: th.regress("y ~ x", d, offset="z").predict(d, offset=other.z),
    "clusters": lambda d, other: th.regress("y ~ x", d).robust_se(clusters=other.g),
    "clusters of a sample": lambda d, other: th.fit(d.y, "normal").robust_se(clusters=other.g),
    "design": lambda d, other: th.design("y ~ 0 + x", d, offset=other.z, params={"x": 1, "sigma": 1}),
    "loss": lambda d, other: th.loss("normal")(d.y, other.x),
    "estimator": lambda d, other: th.LikelihoodRegressor().fit(d[["x"]], other.y),
    "score": lambda d, other: th.LikelihoodRegressor().fit(d[["x"]], d.y).score(d[["x"]], other.y),
    "weights of a loss": lambda d, other: th.loss("normal")(d.y.to_numpy(), d.x, weights=other.w),
    "several keys": lambda d, other: th.fit_groups(d.t, "gamma", {"g": d.g, "ended": other.ended}),
    "a list of keys": lambda d, other: th.fit_groups(d.t, "gamma", [d.g, d.ended, other.ended]),
    "predicted": lambda d, other: th.regress("y ~ x", d).predict(d, "distribution").cdf(other.y),
    "predicted quantiles": lambda d, other: th.regress_xy(d.x, d.y).predict(d.x, "distribution").ppf(other.x / 10),
    "fitted": lambda d, other: th.regress("y ~ x", d).predict(None, "distribution").loglik(other.y),
    "fitted, censored": lambda d, other: (
        th.regress("t ~ x", d, "weibull").predict(None, "distribution").loglik(th.Censored.right(other.t, other.ended))
    ),
    "fitted trials": lambda d, other: th.fit(d.g, "binomial", trials=d.w + 5).distribution.logpdf(other.g),
    "estimator's": lambda d, other: (
        th.LikelihoodRegressor().fit(d[["x"]], d.y).predict_distribution(d[["x"]]).sf(other.y)
    ),
    "sample_weight": lambda d, other: th.LikelihoodDensity().fit(d[["x"]], sample_weight=other.w),
}


class TestRowsStayPaired:
    @pytest.mark.parametrize("call", PAIRS)
    def test_an_index_in_another_order_is_refused(self, frame, call):
        moved = frame.sort_values("y")
        PAIRS[call](moved, moved.copy())
        with pytest.raises(th.DataError, match=r"paired in two ways.*to_numpy"):
            PAIRS[call](frame, moved)

    def test_labels_that_partly_agree_are_refused(self, frame):
        named = frame.set_axis([f"unit {i}" for i in range(200)])
        with pytest.raises(th.DataError, match="two ways"):
            th.regress_xy(named.x[1:], named.y[:-1])

    def test_indexes_that_say_nothing_pair_by_position(self, frame):
        some = frame.sample(100, random_state=0)
        expected = stats.linregress(some.x, some.y).slope
        for y in (some.y.to_numpy(), some.y.reset_index(drop=True), some.y.set_axis(some.index + 1000)):
            assert slope(th.regress_xy(some.x, y)) == pytest.approx(expected)
        assert slope(th.regress_xy(some.x, some.y.set_axis(some.index.astype("Int64")))) == pytest.approx(expected)

    def test_scikit_learn_may_still_permute(self, frame):
        score, others, _ = permutation_test_score(th.LikelihoodRegressor(), frame[["x"]], frame.y, n_permutations=2)
        assert score > 0.9 > 0.1 > others.max()

    def test_clusters_may_be_those_of_the_fitted_rows(self, frame):
        frame.loc[[3, 7], "y"] = np.nan
        for fit in (th.regress("y ~ x", frame), th.fit(frame.y, "normal")):
            assert fit.robust_se(clusters=frame.g) == fit.robust_se(clusters=frame.dropna().g)
            with pytest.raises(th.DataError, match="two ways"):
                fit.robust_se(clusters=frame.dropna().g[::-1])

    def test_a_distribution_for_each_row(self, frame):
        frame.loc[[3, 7], "x"] = np.nan
        fit, complete = th.regress("y ~ x", frame), frame.dropna()
        line = stats.linregress(complete.x, complete.y)
        gaps = complete.y - line.intercept - line.slope * complete.x
        normal = stats.norm(0, gaps.std(ddof=0))
        for new, aligned, rows in ((frame, False, frame), (None, True, frame), (None, False, complete)):
            each = fit.predict(new, "distribution", aligned=aligned)
            for y in (rows.y, rows[["y"]], rows[["y"]].to_numpy(), th.Censored(rows.y, rows.y)):
                assert each.loglik(y) == pytest.approx(normal.logpdf(gaps).sum())
        assert each.cdf(complete[["y"]]) == pytest.approx(normal.cdf(gaps))
        assert each.cdf([[5], [6], [7]]).shape == (3, 198)
        with pytest.raises(th.DataError, match=r"each of 198 rows, but x has 200.*aligned=True"):
            each.cdf(frame.y)
        with pytest.raises(th.DataError, match="forgets the order"):
            each.loglik(stats.CensoredData.right_censored(complete.y, ~complete.ended))

    def test_several_keys_may_be_a_list_of_columns(self, frame):
        table = th.fit_groups(frame.y, "normal", [frame.g, frame.ended])
        assert table["mu"] == pytest.approx(frame.groupby(["g", "ended"]).y.mean().to_numpy())

    def test_scipy_censored_data_take_no_covariates(self, frame):
        scipys = stats.CensoredData.right_censored(frame.t, ~frame.ended)
        with pytest.raises(th.DataError, match="forgets the order"):
            th.regress_xy(frame.x, scipys, "weibull")
        fit = th.fit(scipys, "weibull")
        assert fit.distribution.loglik(scipys) == pytest.approx(fit.loglik)

    def test_dask_arrays_of_a_shuffled_frame(self, frame):
        spread, expected = dd.from_pandas(frame, npartitions=4), stats.linregress(frame.x, frame.y).slope
        for shuffled in (spread.sort_values("g"), spread.shuffle("g"), spread.shuffle("g", shuffle_method="tasks")):
            with pytest.raises(th.DataError, match="persist"):
                th.regress_xy(shuffled[["x"]].values, shuffled.y.values)
            kept, one = shuffled.persist(), shuffled[["x", "y"]].values
            for X, y in ((shuffled[["x"]], shuffled.y), (kept[["x"]].values, kept.y.values), (one[:, :1], one[:, 1])):
                assert slope(th.regress_xy(X, y)) == pytest.approx(expected)

    def test_dask_arrays_may_be_indexed_alike(self, frame):
        rows = np.random.default_rng(0).permutation(200)
        X, y = (da.from_array(column.to_numpy(), 50)[rows] for column in (frame.x, frame.y))
        assert slope(th.regress_xy(X, y)) == pytest.approx(stats.linregress(frame.x, frame.y).slope)

    def test_dask_columns_in_different_orders(self, frame):
        spread = dd.from_pandas(frame, npartitions=4)
        with pytest.raises(th.DataError, match="different orders"):
            th.regress_xy(spread[["x"]], spread.y.map_partitions(pd.Series.sort_values))

    def test_named_columns_are_matched_by_name(self, frame):
        for fit in (
            th.regress_xy(frame[["x", "z"]], frame.y),
            th.regress_xy(frame[["x", "z"]].values, frame.y, names="xz"),
        ):
            expected = np.c_[[1, 1], frame.x[:2], frame.z[:2]] @ list(fit.params.values())[:3]
            for new in (frame[["z", "x"]][:2], frame[:2], pl.from_pandas(frame[["z", "x"]][:2])):
                np.testing.assert_allclose(fit.predict(new), expected)
            for row in (frame[["z", "x"]].iloc[0], {"z": frame.z[0], "x": frame.x[0]}):
                np.testing.assert_allclose(fit.predict(row), expected[:1])
        with pytest.raises(th.DataError, match="lack z"):
            th.regress_xy(frame[["x", "z"]], frame.y).predict(frame[["x", "w"]])

    def test_a_dict_of_new_columns_needs_the_right_names(self, frame):
        with pytest.raises(th.DataError, match="lack x0, x1"):
            th.regress_xy(frame[["x", "z"]].values, frame.y).predict({"z": 0, "x": 1})

    def test_a_prior_in_another_order_is_refused(self):
        with pytest.raises(th.DataError, match="order: a, b"):
            th.fit(list("abb"), "categorical", prior=th.dist("dirichlet", alpha=pd.Series({"b": 9, "a": 1})))

    def test_a_multivariate_density_matches_names(self, frame):
        pair, turned = frame[["x", "y"]], frame[["y", "x"]]
        expected = stats.multivariate_normal(pair.mean(), pair.cov(ddof=0)).logpdf(pair)
        stated = th.dist("multivariate_normal", mu=pair.mean(), covariance=turned.cov(ddof=0))
        held = th.fit(pair, "multivariate_normal", fixed={"mu": turned.mean(), "covariance": turned.cov(ddof=0)})
        for law in (th.fit(pair, "multivariate_normal").distribution, stated, held.distribution):
            np.testing.assert_allclose(law.logpdf(turned), expected)
            assert law.logpdf(turned.iloc[0]) == pytest.approx(expected[0])
        shares = pair.div(pair.sum(axis=1), axis=0).abs().query("x < 1")
        fit = th.fit(shares, "dirichlet")
        assert fit.distribution.loglik(shares[["y", "x"]]) == pytest.approx(fit.loglik)

    def test_masked_values_stay_out(self):
        x = np.ma.masked_equal([1.0, 2, 3, 4, -9999], -9999)
        logs = stats.norm(2, 1).logpdf([1, 2, 3, 4])
        for law in (th.dist("normal", mu=2, sigma=1), th.dist(stats.norm, loc=2)):
            with pytest.warns(th.MissingDataWarning):
                assert law.loglik(x) == pytest.approx(logs.sum())
            assert np.isnan(law.cdf(x)).tolist() == x.mask.tolist()
        assert th.loss("normal")(x, np.full(5, 2.0)) == pytest.approx(-logs.mean())
        with pytest.raises(th.DataError, match="masked"):
            th.loss("normal")(np.ones(5), x)
        with pytest.raises(ValueError, match="NaN"):
            th.LikelihoodDensity().fit(x[:, None])

    def test_results_line_up_with_a_frame_that_has_gaps(self, frame):
        frame.loc[3, "x"], frame.loc[7, "y"], frame.loc[9, "w"] = np.nan, np.nan, 0
        fit = th.regress("y ~ x", frame, weights="w")
        assert np.flatnonzero(~fit.used).tolist() == [3, 7, 9]
        expected = (fit.params["Intercept"] + fit.params["x"] * frame.x).where(fit.used)
        np.testing.assert_allclose(fit.predict(aligned=True), expected)
        np.testing.assert_allclose(fit.residuals(aligned=True), frame.y - expected)

    @pytest.mark.parametrize(("what", "shape"), [("mean", (2,)), ("interval", (2, 2)), ("link", (2,))])
    def test_a_prediction_with_nothing_known(self, frame, what, shape):
        nothing = {"x": [np.nan, None], "g": [1, 2]}
        for fit in (th.regress("w ~ x + C(g)", frame, "poisson"), th.regress_xy(frame[["x", "g"]], frame.y)):
            np.testing.assert_array_equal(fit.predict(nothing, what), np.full(shape, np.nan), strict=True)

    def test_a_row_without_its_offset_has_no_class(self, frame):
        fit = th.regress("ended ~ x", frame, "bernoulli", offset="z")
        assert fit.predict({"x": [9, 9], "z": [0, np.nan]}, "class").tolist() == [True, None]


class TestTypesKeepTheirMeaning:
    DAYS = pd.date_range("2000", periods=6, freq="YS")
    Y = (5.1, 5.9, 7.2, 7.8, 9.1, 9.9)

    @pytest.mark.parametrize("new", [np.arange(2000, 2006), DAYS - DAYS[0], DAYS.tz_localize("Asia/Tokyo")])
    def test_dates_take_only_dates(self, new):
        for fit in (th.regress("y ~ t", {"t": self.DAYS, "y": self.Y}), th.regress_xy({"t": self.DAYS}, self.Y)):
            with pytest.raises(th.DataError, match="held dates with no time zone"):
                fit.predict({"t": new})

    def test_numbers_take_no_dates(self):
        fit = th.regress("y ~ t", {"t": np.arange(2000, 2006), "y": self.Y})
        with pytest.raises(th.DataError, match="held numbers"):
            fit.derived("mean", at={"t": datetime.date(2003, 1, 1)})
        with pytest.raises(th.DataError, match="dates"):
            th.dist("normal", mu=0, sigma=1).cdf(pl.Series(self.DAYS))

    def test_a_date_has_one_unit(self):
        seconds = (self.DAYS - pd.Timestamp(0)).total_seconds()
        line = stats.linregress(seconds, self.Y)
        columns = [pl.Series(self.DAYS).dt.cast_time_unit(unit) for unit in ("ms", "ns")]
        columns += [pl.Series(self.DAYS.date), pa.array(self.DAYS.date), self.DAYS.date.tolist(), self.DAYS.values]
        fit = th.regress_xy(pl.DataFrame({"t": columns[0]}), self.Y)
        assert slope(fit) == pytest.approx(line.slope)
        for column in columns:
            np.testing.assert_allclose(fit.predict({"t": column}), line.intercept + line.slope * seconds)
        with pytest.raises(th.DataError, match="dates"):
            th.LikelihoodRegressor().fit(pl.DataFrame({"t": columns[0], "z": self.Y}), self.Y)

    @pytest.mark.parametrize(
        "wrap", [pa.chunked_array, lambda chunks: pd.Series(pd.arrays.ArrowExtensionArray(*chunks))]
    )
    @pytest.mark.parametrize(("ordered", "levels"), [(False, ("high", "low")), (True, ("low", "high"))])
    def test_only_an_ordered_dictionary_keeps_its_order(self, frame, wrap, ordered, levels):
        codes = np.r_[0, frame.ended[1:]].astype(np.int8)
        labels = wrap([pa.DictionaryArray.from_arrays(codes, ["low", "high"], ordered=ordered)])
        assert th.regress("y ~ x", {"y": labels, "x": frame.x}, "bernoulli").classes == levels
        assert tuple(th.fit(labels, "categorical").params) == levels
        assert tuple(th.fit_groups(frame.y, "normal", labels)["group"]) == levels

    def test_a_dictionary_of_numbers_is_sorted(self, frame):
        labels = pa.array(np.r_[1, frame.ended[1:]]).dictionary_encode()
        assert slope(th.regress("y ~ x", pa.table({"y": labels, "x": frame.x}), "bernoulli")) > 0

    @pytest.mark.parametrize(
        "wrap",
        [
            list,
            pd.array,
            lambda keys: pd.Index(pd.array(keys)),
            lambda keys: pd.DataFrame({"key": pd.array(keys)}),
            lambda keys: pd.Series(pd.array(keys), dtype="category"),
            lambda keys: pd.Series(keys, dtype="int64[pyarrow]"),
            pl.Series,
            lambda keys: pl.Series(keys, dtype=pl.Int128),
            pa.array,
        ],
    )
    def test_large_keys_stay_apart(self, wrap):
        keys = [2**60 + 1, 2**60 + 2] * 3 + [None]
        assert th.fit_groups(np.arange(7.0), "normal", wrap(keys))["group"].tolist() == keys[:2]
        fit = th.fit(wrap(keys), "categorical")
        assert fit.params == dict.fromkeys(keys[:2], 0.5)
        assert fit.distribution.loglik(wrap(keys)) == pytest.approx(6 * np.log(0.5))

    def test_keys_keep_their_time_zone_and_their_parts(self):
        days = self.DAYS[:2].tz_localize("Asia/Tokyo").repeat(3)
        assert th.fit_groups(self.Y, "normal", pl.Series(days))["group"].tolist() == days.unique().tolist()
        pairs = pd.MultiIndex.from_arrays([list("bbbaaa"), [1] * 6])
        assert th.fit_groups(self.Y, "normal", pairs)["group"].tolist() == [("a", 1), ("b", 1)]

    def test_counts_rebuilt_from_shares(self):
        trials = np.array([49, 40])
        counts = 1 / trials * trials
        assert counts[0] != 1
        assert th.fit(counts, "binomial", trials=trials * counts).params["p"] == pytest.approx(2 / 89)
        assert th.regress("y ~ 1", {"y": counts * [1, 3]}, "poisson").params["Intercept"] == pytest.approx(np.log(2))
        assert th.fit_groups(counts, "poisson", [0, 0])["mu"][0] == pytest.approx(1)
        law = th.dist("poisson", mu=2)
        np.testing.assert_allclose([law.pdf(counts[0]), law.cdf(counts[0])], np.array([2, 3]) * np.exp(-2))
        for fractional in (1.001, 1e9 + 0.5):
            with pytest.raises(th.DataError, match="whole numbers"):
                th.fit([fractional, 2], "poisson")

    @pytest.mark.parametrize(("heads", "tails"), [("H", "T"), (1, 2), (-1, 1)])
    def test_a_coin_may_have_labels(self, heads, tails):
        flips = [heads] * 7 + [tails] * 3
        for column in (flips, dd.from_pandas(pd.Series(flips), npartitions=3)):
            fit = th.fit(column, "bernoulli")
            assert fit.params["p"] == pytest.approx(0.3) and fit.classes == (heads, tails)
            assert f"The event is {tails!r}" in fit.summary()
            assert th.fit(column, "bernoulli", categories=[tails, heads]).params["p"] == pytest.approx(0.7)

    @pytest.mark.parametrize(("other", "event"), [("no", "yes"), (1, 2), (-1, 1), (0, 2), (False, True)])
    def test_a_distribution_takes_the_labels_of_its_fit(self, other, event):
        y = [event, other, event, event]
        for fitted in (
            th.fit(y, "bernoulli").distribution,
            th.regress("y ~ 1", {"y": y}, "bernoulli").predict(None, "distribution"),
        ):
            assert fitted.pdf(y) == pytest.approx([0.75, 0.25, 0.75, 0.75])
            assert fitted.loglik([*y[:3], None]) == pytest.approx(np.log(0.75 * 0.25 * 0.75))
            assert fitted.pdf([1, 0, 0, 1]) == pytest.approx([0.75, 0.25, 0.25, 0.75])
            assert np.all(np.isclose(fitted.pdf(True), 0.75))

    def test_a_one_that_could_be_a_label_or_the_event(self):
        with pytest.raises(th.DataError, match="x == 2"):
            th.fit([1, 2, 2], "bernoulli").distribution.pdf(1)

    def test_a_date_is_compared_with_a_date(self, frame):
        frame["day"] = pd.date_range("2019-10-01", periods=200)
        for term in ("I(day > 2020)", "I(2020 <= day)", "I(day - 2020)", "I(day > 'soon')"):
            with pytest.raises(th.DataError, match="'2020-01-01'"):
                th.regress(f"y ~ {term}", frame)
        step = frame.y[92:].mean() - frame.y[:92].mean()
        assert slope(th.regress("y ~ I(day >= '2020-01-01')", frame)) == pytest.approx(step)
        daily = stats.linregress(np.arange(200) - 92, frame.y)
        fit = th.regress("y ~ I((day - '2020-01-01') / 86400)", frame)
        assert list(fit.params.values())[:2] == pytest.approx([daily.intercept, daily.slope])
        zoned = frame.assign(day=frame.day.dt.tz_localize("Etc/GMT-1"))
        assert slope(th.regress("y ~ I(day >= '2020-01-01T00:00+01:00')", zoned)) == pytest.approx(step)
        with pytest.raises(th.DataError, match="T00:00Z"):
            th.regress("y ~ I(day >= '2020-01-01')", zoned)

    def test_a_large_key_is_compared_exactly(self):
        data = {"k": [2**60, 2**60 + 1, 5, 2**60 + 1], "y": [1, 7, 3, 9]}
        assert slope(th.regress(f"y ~ I(k == {2**60 + 1})", data)) == pytest.approx(6)

    def test_measurements_that_were_read_as_text(self, frame):
        spoilt = frame.w.astype(str).where(frame.index != 5, "?")
        for column in (spoilt, frame.x.round(1).astype(str), frame.w.astype(object).where(frame.index != 5, "?")):
            with pytest.raises(th.DataError, match=r"numbers as text.*C\("):
                th.regress("y ~ v", frame.assign(v=column))
            assert len(th.regress("y ~ C(v)", frame.assign(v=column)).params) == column.nunique() + 1
        for codes in (frame.w.astype(str), spoilt.str.zfill(5), spoilt.astype("category")):
            assert len(th.regress("y ~ v", frame.assign(v=codes)).params) == codes.nunique() + 1
        for call in (lambda: th.fit(spoilt, "poisson"), lambda: th.regress("v ~ x", frame.assign(v=spoilt), "poisson")):
            with pytest.raises(th.DataError, match=r"row 5 is '\?'"):
                call()
        with pytest.raises(th.DataError, match=r"row 2 is '<0\.5'.*Censored"):
            th.fit(["1.5", "2", "<0.5"], "lognormal")

    @pytest.mark.parametrize("wrap", [list, np.array, pd.Series, pl.Series, pd.Categorical])
    def test_labels_beside_a_matrix_point_to_bernoulli(self, frame, wrap):
        with pytest.raises(th.DataError, match="bernoulli"):
            th.regress_xy(frame.x, wrap(np.where(frame.ended, "yes", "no").tolist()), "logistic")

    def test_a_family_is_not_known_by_its_class_name(self):
        with pytest.raises(th.DataError, match="A family is a name"):
            th.fit([1.0, 2.0], type("rv_continuous", (), {})())

    def test_one_label_may_or_may_not_be_the_event(self):
        with pytest.raises(th.DataError, match="categories"):
            th.fit(["yes", "yes"], "bernoulli")
        assert th.fit(["yes", "yes"], "bernoulli", categories=["no", "yes"]).params["p"] == 1

    def test_a_feature_named_like_a_parameter(self, frame):
        X, model = (
            frame[["x", "z"]].set_axis(["size", "Intercept"], axis=1),
            th.LikelihoodRegressor("negative_binomial"),
        )
        np.testing.assert_allclose(model.fit(X, frame.w).coef_, model.fit(X.to_numpy(), frame.w).coef_)


class TestWhatWasFitted:
    def test_the_summary_opens_with_the_rows(self, frame):
        fit = th.fit(th.Censored.right(frame.t, frame.ended), "weibull", truncation=(0.01, None))
        counts = f"Rows: {frame.ended.sum()} exact, {(~frame.ended).sum()} right-censored."
        assert fit.summary().splitlines()[1:3] == [
            counts,
            "Truncated below 0.01. The estimates describe the population before truncation.",
        ]
        assert counts in fit._repr_html_() and counts in pickle.loads(pickle.dumps(fit)).summary()
        assert "before truncation" in repr(fit.quantile(0.5)) and fit.derived("mean").to_dict()["before_truncation"]

    def test_a_missing_limit_is_said_to_be_none(self):
        fit = th.fit([3.0, 5.0, 4.0], "exponential", truncation=([1, None, 2], None))
        assert fit.params["rate"] == pytest.approx(3 / 9) and "a missing limit is none" in fit.summary()

    def test_every_row_is_accounted_for(self):
        values = th.Censored([1, 2, None, 3, 4, None, 5, 6], [1, None, 2, 5, 4, None, 5, 6])
        weights = pd.Series([1, 2, 3, 4, 5, 1, 0, None], name="units")
        fit = th.fit(values, "lognormal", weights=weights, truncation=(None, [9, 9, 9, 8, 8, 8, 7, 7]))
        assert fit.to_dict()["observations"] == {
            "rows_given": 8,
            "rows_fitted": 5,
            "exact": 6,
            "right_censored": 2,
            "left_censored": 3,
            "interval_censored": 4,
            "weights": "frequency",
            "truncation": {"low": None, "high": [8, 9]},
            "rows_missing": 2,
            "missing_by_column": {"the values": 1, "units": 1},
            "rows_of_weight_0": 1,
        }
        assert "weights read as frequencies, for 15 observations" in fit.summary()

    def test_missing_values_are_counted_by_column(self, frame):
        frame = frame.astype(float)
        frame.loc[[1, 2], "x"], frame.loc[2, "t"], frame.loc[5, "ended"] = np.nan, np.nan, np.nan
        for data in (frame, dict(zip(frame, frame.values.T, strict=True)), dd.from_pandas(frame, npartitions=3)):
            summary = th.regress("t ~ x", data, "weibull", event="ended").summary()
            assert summary.count("Rows left out for missing values: 3.") == 1
            assert "Missing: 1 in t, 1 in ended, 2 in x." in summary

    def test_tables_and_reports_open_with_the_rows(self, frame):
        lives, words = th.Censored.left(frame.t, frame.ended), f"{(~frame.ended).sum()} left-censored"
        ranking = th.compare(lives, ["lognormal"])
        for table in (ranking, th.fit_groups(lives, "lognormal", frame.g)):
            assert words in str(table).splitlines()[1]
        assert words in ranking.best.report()

    @pytest.mark.parametrize("call", ["ci", "quantile", "derived", "bias_corrected", "cramer_rao", "profile"])
    def test_an_unknown_option_is_named_with_its_call(self, call):
        arguments = {"ci": [], "quantile": [0.5]}.get(call, ["mu"])
        with pytest.raises(th.DataError, match=rf"fit\.{call} has no option 'alpha'"):
            getattr(th.fit([1, 2, 4], "normal"), call)(*arguments, alpha=0.05)

    def test_an_offset_needs_the_rows_that_it_describes(self):
        fit = th.regress("y ~ x", {"y": [1, 2, 4, 3], "x": [0, 1, 2, 3]}, "poisson")
        with pytest.raises(th.DataError, match="covariates in `at`"):
            fit.derived("x", offset=1.0)


class TestWhatMessagesQuote:
    def test_shares_may_come_from_value_counts(self):
        shares = pd.Series([3, 1, 3, 3]).value_counts(normalize=True)
        assert th.dist("categorical", p=shares).params == {3: 0.75, 1: 0.25}
        with pytest.raises(th.DataError, match="listed twice"):
            th.dist("categorical", p=pd.Series([0.5, 0.5, 0.5], ["a", "b", "b"]))

    def test_a_column_in_place_of_a_number_is_described(self):
        with pytest.raises(th.DataError, match=r"^mu must be one number, not 50 values \(Series\)\.$"):
            th.dist("normal", mu=pd.Series(np.arange(50.0)), sigma=1)

    def test_single_precision_is_quoted_as_typed(self):
        with pytest.raises(th.DataError, match=r"is 1\.1\b"):
            th.fit(np.float32([0.5, 1.1]), "beta")
        with pytest.raises(th.DataError, match=r"not 1\.1\.$"):
            th.dist("bernoulli", p=np.float32(1.1))
        with pytest.raises(th.DataError, match=r"is 1048576\.125\b"):
            th.fit([0.5, 1048576.125], "beta")

    @pytest.mark.parametrize(
        ("name", "pointer"),
        [("logit", "bernoulli"), ("Probit", "link 'probit'"), ("quasi-poisson", "robust"), ("cox", "weibull")],
    )
    def test_other_packages_names_for_families_get_a_pointer(self, name, pointer):
        with pytest.raises(th.DataError, match=pointer) as caught:
            th.regress("y ~ 1", {"y": [0, 1, 1]}, name)
        assert "Choose from" not in str(caught.value)
