"""Writing the parsed files of TritonParse 0.6. The entry point is `tritonparse.parse.utils.unified_parse`."""
