"""What every table classifier promises."""

import gc
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from threading import Event

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_info, threadpool_limits

import gputex
from gputex.backends.memory import on_gpu, to_host
from gputex.classify.models.gmm import GMM
from gputex.classify.models.svm import SVM
from gputex.core import boxes
from tests.classify.conftest import overlapping

X, Y = overlapping(240)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_passes_scikit_learns_checks(make):
    results = check_estimator(make(), on_fail=None)
    assert len(results) > 40
    assert [(each["check_name"], each["exception"]) for each in results if each["status"] == "failed"] == []


def test_works_in_a_pipeline_and_a_search(make):
    pipeline = make_pipeline(PCA(3), make())
    grid = {f"{pipeline.steps[1][0]}__lda": [False, True]}
    assert GridSearchCV(pipeline, grid, cv=2, scoring="roc_auc_ovr").fit(X, Y).best_score_ > 0.8


@pytest.mark.parametrize("lda", [False, True])
@pytest.mark.parametrize("classes", [2, 3])
def test_results_live_where_the_input_lives(make, backend, cupy, classes, lda):
    table, labels = overlapping(150, classes)
    model = make(lda=lda).fit(cupy.asarray(table), cupy.asarray(labels + 5))
    rows = overlapping(150, classes, seed=2)[0].astype(np.float32)
    for method in ("predict", "decision_function", "predict_proba"):
        expected = getattr(model.set_params(backend="numpy"), method)(rows.astype(float))
        call = getattr(model.set_params(backend=backend), method)
        from_host, from_device = call(rows.astype(float)), call(cupy.asarray(rows))
        assert isinstance(from_host, np.ndarray)
        assert on_gpu(from_device)
        assert_allclose(from_host, expected, atol=1e-9)
        assert_allclose(to_host(from_device), expected, atol=1e-4)


def test_gpu_input_is_checked_and_may_have_text_labels(make, cupy):
    model = make().fit(X, np.array(["a", "b", "c"])[Y])
    expected = model.predict(X)
    model.set_params(backend="auto")
    assert_array_equal(model.predict(cupy.asarray(X)), expected)
    with pytest.raises(ValueError, match="5 features a row"):
        model.predict(cupy.asarray(X[:, :4]))
    with pytest.raises(ValueError, match="NaN"):
        model.predict(cupy.asarray(X * np.nan))


def test_batches_and_blocks_change_nothing(make, backend, monkeypatch):
    model = make().fit(X, Y).set_params(backend=backend)
    whole = model.class_scores(X)
    monkeypatch.setitem(boxes.BATCH_BYTES, backend, 64_000)
    monkeypatch.setitem(boxes.CACHE_BYTES, backend, 9000)
    assert_allclose(model.class_scores(np.asfortranarray(X)), whole, atol=1e-9)
    assert model.predict(X[:0]).shape == (0,)


def test_memory_does_not_grow_with_the_rows(make, monkeypatch):
    monkeypatch.setitem(boxes.BATCH_BYTES, "numpy", 1 << 19)
    model, table = make().fit(X, Y), np.tile(X, (1000, 1))
    tracemalloc.start()
    labels = model.predict(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < labels.nbytes + table.nbytes


def test_a_seed_repeats_and_a_refit_forgets(make):
    model = make(random_state=3)
    first = model.fit(X, Y).predict_proba(X)
    assert not np.allclose(model.fit(X, (Y + 1) % 3).predict_proba(X), first)
    assert_array_equal(model.fit(X, Y).predict_proba(X), first)


def test_class_weights_favour_their_class(make):
    plain, weighted = (make(class_weight=weight).fit(X, Y).predict(X) for weight in (None, {1: 20}))
    assert (weighted == 1).sum() > (plain == 1).sum()


def test_constant_features_and_a_class_of_one_row_work(make):
    table = np.column_stack([X, np.full(len(X), 1e6 + 0.1)])
    model = make().fit(table, np.append(Y[:-1], 3))
    assert model.score(table, Y) > 0.7
    assert_allclose(model.predict_proba(table).sum(axis=1), 1)
    assert np.isfinite(make().fit(np.ones((30, 2)), Y[:30]).predict_proba(np.ones((1, 2)))).all()


def test_bad_tables_are_named(make):
    holed = X.copy()
    holed[7, 2] = np.nan
    model = make().fit(X, Y)
    with pytest.raises(ValueError, match=r"NaN or infinity, in columns \[2\]"):
        model.predict(holed)
    with pytest.raises(ValueError, match="expecting 5 features"):
        model.predict(X[:, :3])
    with pytest.raises(ValueError, match="NaN"):
        model.fit(holed, Y)
    with pytest.raises(NotFittedError):
        model.predict(X)
    with pytest.raises(ValueError, match="only one class"):
        model.fit(X, np.ones(len(X)))
    with pytest.raises(ValueError, match="LDA needs features that vary"):
        make(lda=True).fit(np.ones_like(X), Y)


def test_columns_in_another_order_are_refused(make):
    frame = pd.DataFrame(X, columns=list("abcde"))
    with pytest.raises(ValueError, match="same order"):
        make().fit(frame, Y).predict(frame[list("edcba")])


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (SVM(C=0), "C"),
        (SVM(C=np.inf), "C"),
        (SVM(gamma="auto"), "gamma"),
        (SVM(class_weight={0: -1}), "class_weight"),
        (GMM(0), "n_components"),
        (GMM(reg_covar=0), "reg_covar"),
    ],
)
def test_bad_settings_are_named(model, name):
    with pytest.raises(ValueError, match=f"{name}.* must be"):
        clone(model).set_params(backend="numpy").fit(X, Y)


def test_lda_is_scikit_learns():
    peer = make_pipeline(LinearDiscriminantAnalysis(), GMM(1, backend="numpy")).fit(X, Y)
    assert_allclose(GMM(1, lda=True, backend="numpy").fit(X, Y).predict_proba(X), peer.predict_proba(X))


def test_concurrent_callers_agree_and_leave_blas_as_it_was(make):
    model = make().fit(X, Y)
    before = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(model.predict, [X] * 8)), [model.predict(X)] * 8)
    assert threadpool_info() == before


def test_a_model_that_has_predicted_can_be_collected(make):
    model = make().fit(X, Y)
    model.predict(X)
    watched = weakref.ref(model)
    del model
    gc.collect()
    assert watched() is None


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: gputex.GMM().predict(X),
        lambda: gputex.PixelClassifier().predict(X),
        lambda: gputex.GMM().fit(X, Y[1:]),
        lambda: gputex.GMM().fit(X, X[:, 0]),
        lambda: gputex.GMM(class_weight="even").fit(X, Y),
        lambda: gputex.GMM(1).fit(X, Y).predict(X[:, 1:]),
        lambda: gputex.BoostedTrees(learning_rate=-1).fit(X, Y),
        lambda: gputex.search_svm(X[0], Y),
    ],
)
def test_what_scikit_learn_refuses_is_an_input_error(mistake):
    with pytest.raises(gputex.InputError):
        mistake()


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture
def two_blas_threads():
    """Set by a thread that ends, since no other can change the limit while it lives."""
    with ThreadPoolExecutor(1) as pool:
        limit = pool.submit(threadpool_limits, 2, "blas").result()
    yield
    with ThreadPoolExecutor(1) as pool:
        pool.submit(limit.restore_original_limits).result()


def test_training_is_on_one_blas_thread_until_the_last_model_is_done(make, monkeypatch, two_blas_threads):
    """The first to start is the first to end, and the other then restores what it found, as k-means does."""
    first, second = make(), make()
    entered, may_end = ({first: Event(), second: Event()} for _ in range(2))
    seen, fit = [], type(first)._fit

    def held(model, *arguments):
        if model in entered:
            with threadpool_limits(1) if model is second else nullcontext():
                entered[model].set()
                may_end[model].wait(60)
            seen.append(blas_threads())
        fit(model, *arguments)

    monkeypatch.setattr(type(first), "_fit", held)
    with ThreadPoolExecutor(2) as pool:
        fits = {}
        for model in entered:
            fits[model] = pool.submit(model.fit, X, Y)
            entered[model].wait(60)
        for model in entered:
            may_end[model].set()
            fits[model].result()
        assert (seen, blas_threads()) == ([{1}, {1}], {2})
