"""Crawls, written by warcio."""

import io

from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter


def response(url, body, headers=(), kind="text/html", status="200 OK", date="2025-03-01T00:00:00Z"):
    return url, body, [("Content-Type", kind), *headers], status, date


def page(url, text, head="", foot="", headers=()):
    html = f"<html><head><title>A page</title>{head}</head><body><p>{text}</p>{foot}</body></html>"
    return response(url, html, headers)


def robots(origin, rules, **more):
    return response(f"{origin}/robots.txt", rules, kind="text/plain", **more)


def write_crawl(path, responses):
    with path.open("wb") as file:
        writer = WARCWriter(file, gzip=path.suffix == ".gz")
        for number, (url, body, headers, status, date) in enumerate(responses):
            named = {"WARC-Date": date, "WARC-Record-ID": f"<urn:x:{path.name}-{number}>"}
            record = writer.create_warc_record(
                url,
                "response",
                io.BytesIO(data := body.encode()),
                length=len(data),
                warc_headers_dict=named,
                http_headers=StatusAndHeaders(status, headers, protocol="HTTP/1.1"),
            )
            writer.write_record(record)
    return path
