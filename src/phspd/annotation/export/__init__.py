"""Labels in other tools' formats, one module for each. Start from `exporting.export_labels`."""
