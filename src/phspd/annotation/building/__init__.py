"""From a folder of takes to a dataset: `build.build_dataset`, and the imports of PHSPD."""
