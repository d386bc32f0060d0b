"""Takes, labels, datasets and other tools' formats."""
