"""Croissant 1.0 metadata, which dataset search engines and loaders read."""

from typing import Any

import pyarrow as pa

from phspd.storage.dataset import layout
from phspd.storage.dataset.records import Manifest, PackedFile
from phspd.storage.dataset.writer import INDEX_SCHEMA

_TERMS = (
    "citeAs", "column", "equivalentProperty", "extract", "field", "fileObject", "fileProperty",
    "fileSet", "format", "includes", "isLiveDataset", "jsonPath", "key", "md5", "parentField",
    "path", "recordSet", "references", "regex", "repeated", "replace", "samplingRate", "separator",
    "source", "subField", "transform",
)  # fmt: skip
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    **{term: f"cr:{term}" for term in _TERMS},
}
_DATA_TYPES = {
    pa.string(): "sc:Text",
    pa.int64(): "sc:Integer",
    pa.float64(): "sc:Float",
    pa.bool_(): "sc:Boolean",
}


def croissant_metadata(manifest: Manifest, index: PackedFile) -> dict[str, Any]:
    about = manifest.about
    shards = [
        _file_object(
            f"{layout.TAKES_FOLDER}/{pack.folder}/{layout.FRAMES_FILE}",
            "application/x-tar",
            pack.files[layout.FRAMES_FILE],
        )
        for pack in manifest.takes
    ]
    fields = [
        {
            "@type": "cr:Field",
            "@id": f"frames/{column.name}",
            "name": column.name,
            "dataType": _DATA_TYPES[column.type],
            "source": {
                "fileObject": {"@id": layout.INDEX_FILE},
                "extract": {"column": column.name},
            },
        }
        for column in INDEX_SCHEMA
    ]
    return {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": about.name,
        "description": f"{about.description} {about.labels}",
        "license": about.license,
        "url": about.url or layout.CARD_FILE,
        "creator": {"@type": "sc:Organization", "name": about.creator},
        "datePublished": manifest.date,
        "version": f"{manifest.revision}.0.0",
        **({"citeAs": about.citation} if about.citation else {}),
        "distribution": [_file_object(layout.INDEX_FILE, "application/x-parquet", index), *shards],
        "recordSet": [
            {
                "@type": "cr:RecordSet",
                "@id": "frames",
                "name": "frames",
                "description": "Each frame, and where its JSON record lies in its take's tar.",
                "key": [{"@id": "frames/take"}, {"@id": "frames/frame"}],
                "field": fields,
            }
        ],
    }


def _file_object(name: str, media_type: str, file: PackedFile) -> dict[str, str]:
    return {
        "@type": "cr:FileObject",
        "@id": name,
        "name": name,
        "contentUrl": name,
        "contentSize": f"{file.size} B",
        "encodingFormat": media_type,
        "sha256": file.sha256,
    }
