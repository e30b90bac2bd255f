def test_a_file_is_written_and_read(sb):
    assert sb.files.write("a/b.txt", "héllo").path == "/home/user/a/b.txt"
    assert sb.files.read("a/b.txt") == "héllo"
