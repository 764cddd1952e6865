"""A document, a table or a drawing to one format a file. Nothing here knows of TIDL."""
