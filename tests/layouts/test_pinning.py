AUTO = ("--shared-layout", "auto")


def test_pin_report_and_release(tiles):
    project = tiles.project
    done = project.passsearch("pin", "^(floats_32|padded|assembly)$", *AUTO, "--block", "32,32")
    assert "padded has no bank conflicts" in done.stderr and "reaches inline assembly" in done.stderr
    layouts = {e["kernel"]["name"]: e["variants"][0]["recipe"].get("layouts") for e in project.entries()}
    assert layouts["padded"] is layouts["assembly"] is None
    assert layouts["floats_32"][0]["padding"] == {"row": 32, "gap": 1}

    project.passsearch("report", "--html", "report.html")
    for text in (project.passsearch("report").stdout, (project.root / "report.html").read_text()):
        assert "16.5 wavefronts before, and 1 after" in " ".join(text.split()) and "tile[32][33]" in text

    project.release("-c", "shared_tiles.cu", "-o", "release.o", env={"PASSSEARCH_STRICT": "1"})
    assert project.has_variant("release.o")


def test_pin_needs_the_block_and_the_llvm_route(tiles):
    assert "--block" in tiles.project.passsearch("pin", "floats_32", *AUTO, status=2).stderr
    vendor = ("--block", "32", "--route", "vendor")
    assert "LLVM route" in tiles.project.passsearch("pin", "floats_32", *AUTO, *vendor, status=2).stderr
