"""Datasets: a WebDataset tar for each take, and a Parquet index for random access.

Write each take with `writer.TakeWriter`, join them with `finishing.finish_dataset`, and read with
`reader.Dataset`.
"""
