"""A scikit-learn pipeline, converted by skl2onnx."""

import csv
from pathlib import Path

import numpy as np
import onnx
from skl2onnx import to_onnx
from skl2onnx.common.data_types import FloatTensorType
from sklearn import datasets, decomposition, ensemble, impute, pipeline, preprocessing
from sklearn.model_selection import train_test_split
from stored_cases import write_data_sets

from zoo.members import Member


def wine(member: Member, folder: Path) -> str:
    data = datasets.load_wine()
    samples = data.data.astype(np.float32)
    known, unseen, classes, truth = train_test_split(samples, data.target, random_state=0)
    model = pipeline.make_pipeline(
        impute.SimpleImputer(),
        preprocessing.StandardScaler(),
        decomposition.PCA(8, random_state=0),
        ensemble.RandomForestClassifier(100, random_state=0),
    ).fit(known, classes)
    ports = [("measurements", FloatTensorType([None, samples.shape[1]]))]
    converted = to_onnx(model, initial_types=ports, options={"zipmap": False}, target_opset=20)
    onnx.save(converted, folder / "model.onnx")
    with_gaps = np.where(np.eye(3, samples.shape[1], dtype=bool), np.float32("nan"), unseen[:3])
    labels, _ = write_data_sets(folder, [{"measurements": each} for each in (unseen, with_gaps)])
    if not np.array_equal(labels, model.predict(unseen)):
        raise ValueError("the converted pipeline disagrees with scikit-learn")
    with (folder / "wines.csv").open("w", newline="") as file:
        csv.writer(file).writerows([data.feature_names, *unseen.astype(str)])
    return f"{np.mean(labels == truth):.0%} of {len(truth)} unseen wines are classified correctly"
