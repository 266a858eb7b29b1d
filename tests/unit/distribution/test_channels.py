import pytest

from hyperframes.agents.distribution.channels import ChannelError, ChannelFile, check_channels

MAIL = """\
channels:
  finance:
    type: email
    role: analyst
    host: smtp.example.com
    from: reports@example.com
    to: [cfo@example.com]
"""


def write(folder, text, encoding="utf-8"):
    (folder / "channels.yaml").write_text(text, encoding)
    return folder


def test_no_file_and_an_empty_one_have_no_channels(tmp_path):
    assert check_channels(tmp_path) == []
    assert check_channels(write(tmp_path, "# none yet\n")) == []
    assert check_channels(write(tmp_path, "channels:\n")) == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_people_type_it(tmp_path, encoding):
    text = MAIL.replace("email", "Email").replace("analyst", "Analyst").replace("finance", "2024")
    text = text.replace("[cfo@example.com]", "财务 <cfo@example.com>; ap@bücher.example;")
    channel = ChannelFile(write(tmp_path, text.replace("\n", "\r\n"), encoding)).channel("2024")
    assert (channel.role, channel.encryption) == ("analyst", "starttls")
    assert channel.to == [("财务", "cfo@example.com"), ("", "ap@xn--bcher-kva.example")]


def test_channels_can_share_settings(tmp_path):
    text = MAIL.replace("finance:", "finance: &mail") + "  owners:\n    <<: *mail\n    role: admin\n"
    assert check_channels(write(tmp_path, text)) == ["finance", "owners"]
    assert ChannelFile(tmp_path).channel("owners").role == "admin"


@pytest.mark.parametrize(
    ("text", "line", "remedy"),
    [
        (MAIL.replace("    role: analyst\n", ""), 2, "`role: analyst`"),
        (MAIL.replace("email", "fax"), 3, "must be one of email"),
        (MAIL.replace("example.com\n", "example.com:25\n", 1), 5, "its port as `port`"),
        (MAIL.replace("cfo@example.com", "cfo"), 7, "name@example.com"),
        (MAIL.replace("cfo@example.com", "a@example.com b@example.com"), 7, "`to`"),
        (MAIL + "    prot: 25\n", 8, "write `port`"),
        (MAIL + "    port: many\n", 8, "integer"),
        (MAIL + "    username: u\n    password: hunter2\n", 9, "{env: NAME}"),
        (MAIL + "    username: u\n    password: ${P}\n    security: none\n", 2, "unencrypted"),
        (MAIL + "    password: 'hunter2\n", 9, "quotes"),
        (MAIL + "    role: admin\n", 8, "used twice"),
        (MAIL + "  finance: {}\n", 8, "used twice"),
        (MAIL + "  chat: {type: slack, role: admin, url: 'https://x.example/hunter2'}\n", 8, "is a secret"),
        (MAIL + "  chat:\n", 8, "has no settings"),
        (MAIL + "chat: {}\n", 8, "out of place"),
        (MAIL + "version: 2\n", 8, "version: 1"),
        (MAIL.replace("    type", "\ttype"), 3, "not tabs"),
        ("finance: {type: email}\n", 1, "write `channels:`"),
        ("channels:\n  - name: finance\n", 1, "need names"),
    ],
)
def test_a_fault_names_its_line_and_remedy_but_no_secret(tmp_path, text, line, remedy):
    with pytest.raises(ChannelError) as caught:
        check_channels(write(tmp_path, text))
    assert str(caught.value).startswith(f"channels.yaml:{line}: ")
    assert remedy in str(caught.value)
    assert "hunter2" not in str(caught.value)


def test_every_faulty_channel_is_listed_and_the_sound_one_still_loads(tmp_path):
    with pytest.raises(ChannelError) as caught:
        check_channels(write(tmp_path, MAIL + "  a: {type: fax}\n  b: {type: slack, role: admin}\n"))
    assert [line[:15] for line in str(caught.value).splitlines()] == ["channels.yaml:8", "channels.yaml:9"]
    assert ChannelFile(tmp_path).channel("finance").host == "smtp.example.com"
