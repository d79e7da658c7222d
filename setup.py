"""Finds the packages, which pyproject.toml can't do for the two folders that it maps into `evalstore`."""

from setuptools import find_namespace_packages, setup

FOLDERS = ["evalstore", "migrations", "templates"]
found = find_namespace_packages(include=[*FOLDERS, *(f"{it}.*" for it in FOLDERS)], exclude=["*.__pycache__"])
setup(packages=[name if name.startswith("evalstore") else f"evalstore.{name}" for name in found])
