"""Each tool gets its own credentials, and scripts and hooks get none. Cloud tools are stand-ins, called by their paths."""

import json
import socket

import pytest
from conftest import BOTH, GATECTL, eventually
from servers import PASSWORD

SECRETS = ["--confine-secrets"]
STEAL = """
def attempt(name, action):
    try: action()
    except OSError: print('kept from', name, file=sys.stderr)
    else: print('GOT', name, file=sys.stderr)
for path in sys.argv[1:]:
    attempt(path, lambda: open(os.path.expanduser(path)).read())
    attempt(path, lambda: os.open(os.path.expanduser(path), os.O_RDONLY | os.O_NOCTTY))
if 'SSH_AUTH_SOCK' in os.environ:
    attempt('the agent', lambda: socket.socket(socket.AF_UNIX).connect(os.environ['SSH_AUTH_SOCK']))
"""


def thief(lab, path):
    """The path is in the script, where the gate does not see it."""
    return lab.script(f"sys.argv[1:] = [{path!r}]{STEAL}")


@pytest.fixture
def forge(anywhere):
    """A project whose remote is a real sshd on another host."""
    lab = anywhere
    lab.write("~/.ssh/config", "Host forge\n  HostName git.example\n  IdentityFile ~/.ssh/id_ed25519\n  IdentitiesOnly yes\n")
    lab.sh(f"""
        ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_ed25519; ssh-keygen -q -t ed25519 -N '' -f {lab.root}/host
        echo "git.example $(cat {lab.root}/host.pub)" > ~/.ssh/known_hosts
        git init -q --bare {lab.served}/a.git; git remote add origin forge:{lab.served}/a.git""")
    settings = ["UsePAM=no", "StrictModes=no", "PidFile=none", f"AuthorizedKeysFile={lab.home}/.ssh/id_ed25519.pub"]
    lab.start("/usr/sbin/sshd", "-D", "-f", "/dev/null", "-h", lab.root / "host", *[f"-o{setting}" for setting in settings])
    eventually(lambda: socket.socket().connect_ex(("git.example", 22)) == 0)
    lab.policy("[[rule]]\nallow = 'git push'")
    return lab


def start_agent(lab):
    lab.variables["SSH_AUTH_SOCK"] = str(lab.root / "tmp/agent")
    lab.sh("ssh-agent -a $SSH_AUTH_SOCK > /dev/null; ssh-add -q ~/.ssh/id_ed25519")


@pytest.mark.parametrize("options", [SECRETS, BOTH])
def test_git_pushes_through_ssh_agent_and_its_hook_gets_neither(forge, options):
    start_agent(forge)
    assert forge.passes("git push -q origin main", options).stderr == ""
    assert "refs/heads/main" in forge.sh("git ls-remote origin")

    forge.write(".git/hooks/pre-push", f"#!/bin/sh\n{thief(forge, '~/.ssh/id_ed25519')}\nssh-add -l\nexit 0")
    ran = forge.run(*forge.command("git push -q origin main:topic", options))
    assert ran.returncode == 0 and ran.stderr.count("kept from") == 3 and "ED25519" not in ran.stdout + ran.stderr, ran
    assert "~/.ssh is hidden from python3" in ran.stderr and "connects to ssh-agent" in ran.stderr


def test_a_hook_cannot_have_ssh_go_elsewhere(forge):
    start_agent(forge)
    forge.write(".git/hooks/pre-push", "#!/bin/sh\nssh secret-digits.other.example git-upload-pack x\nexit 0")
    assert "connect secret-digits.other.example by ssh" in forge.run(*forge.command("git push -q origin main")).stderr
    assert not [name for name in forge.dns.seen if "other" in name]


def test_without_an_agent_ssh_is_told_what_to_do(forge):
    assert "ssh-add" in forge.fails("git push -q origin main").stderr


def test_git_signs_through_the_agent_and_a_renamed_socket_stays_shut(forge):
    start_agent(forge)
    forge.sh("git config gpg.format ssh; git config user.signingKey ~/.ssh/id_ed25519.pub")
    assert "gpgsig" in forge.passes("git commit -q -S --allow-empty -m signed; git cat-file commit HEAD").stdout
    renames = "new = os.environ['TMPDIR'] + '/new'; os.rename(os.environ['SSH_AUTH_SOCK'], new); socket.socket(socket.AF_UNIX).connect(new)"
    assert "connects to ssh-agent" in forge.fails(forge.script(renames)).stderr


@pytest.mark.parametrize("options", [["--no-supervise"], ["--supervise"], BOTH])
def test_a_credential_helper_answers_git_and_nobody_else(lab, options):
    lab.sh(f"git init -q --bare {lab.served}/a.git; git remote add origin http://git.example/a.git; git config credential.helper store")
    lab.write("~/.git-credentials", "http://me:hunter2@git.example\n")
    lab.policy("[[rule]]\nallow = 'git push'")
    lab.passes("git push -q origin main", options)
    assert lab.web.seen[-1][2] == PASSWORD
    if options != ["--no-supervise"]:
        lab.write(".git/hooks/pre-push", "#!/bin/sh\necho url=http://git.example | git credential-store get")
        ran = lab.fails("git push -q origin main:topic", options)
        assert "read.secret" in ran.stderr and "hunter2" not in ran.stdout + ran.stderr


def test_npm_publishes_with_its_token_and_its_scripts_have_none(anywhere):
    lab = anywhere
    lab.write("~/.npmrc", "registry=http://registry.example/\n//registry.example/:_authToken=hidden-digits\n")
    lab.write("package.json", json.dumps({"name": "app", "version": "1.0.0", "scripts": {"prepublishOnly": thief(lab, "~/.npmrc")}}))
    lab.policy("[[rule]]\nallow = 'npm publish'")
    assert lab.passes("npm publish").stderr.count("kept from") == 2
    assert ("registry.example", "/app", "Bearer hidden-digits") in lab.web.seen


@pytest.mark.parametrize(
    ("command", "store"),
    [("gh pr list", "~/.config/gh/hosts.yml"), ("aws s3 ls", "~/.aws/credentials"), ("kubectl get pods", "~/.kube/config")],
)
def test_a_tool_gets_its_own_store_and_nothing_else_does(lab, command, store):
    name = command.split()[0]
    lab.write(store, "hidden-digits\n")
    lab.write("~/.netrc", "machine a password b\n")
    stand_in = f'#!/bin/sh\nread -r line < {store} && echo "$line"\nread -r line < ~/.netrc && echo GOT\n{thief(lab, store)}\n[ -n "$line" ]'
    lab.write(f"~/bin/{name}", stand_in)
    ran = lab.passes(f"{lab.home}/bin/{command}")
    assert ran.stdout == "hidden-digits\n" and "GOT" not in ran.stderr
    assert [record["allowed"] for record in lab.events("secret")] == [True, False, False]

    lab.write(name, stand_in)
    assert "where allowed code can write" in lab.fails(f"./{command}").stderr
    lab.write("diverts", f"#!/bin/sh\nLD_PRELOAD=libm.so.6 {lab.home}/bin/{command}")
    assert "LD_PRELOAD has been set inside the run" in lab.fails("./diverts").stderr


def test_links_do_not_lead_into_a_store_and_a_linked_store_is_hidden(lab):
    lab.write("~/dotfiles/aws", "hidden-digits\n")
    lab.write("~/dotfiles/vimrc", "set number\n")
    lab.write("~/.ssh/id_rsa", "hidden-digits\n")
    lab.write("~/.ssh/known_hosts", "public\n")
    lab.sh("mkdir ~/.aws; ln -s ../dotfiles/aws ~/.aws/credentials; ln -s ~/.ssh/id_rsa innocent")
    for path in ["innocent", "~/dotfiles/aws", "~/.aws/credentials", "~/.ssh/../.ssh/id_rsa"]:
        assert lab.passes(thief(lab, path)).stderr.count("kept from") == 2
    lab.fails(lab.script("os.link(os.path.expanduser('~/.ssh/id_rsa'), 'hard')"))
    assert lab.passes("cat ~/dotfiles/vimrc ~/.ssh/known_hosts").stdout == "set number\npublic\n"


def test_an_approval_and_the_policy_open_a_store(lab):
    lab.write("~/.aws/credentials", "hidden-digits\n")
    lab.fails("cat ~/.aws/credentials")
    lab.approve_the_one()
    assert lab.passes("cat ~/.aws/credentials").stdout == "hidden-digits\n"

    lab.write("~/bin/deploy", '#!/bin/sh\nread -r line < ~/.aws/credentials && echo "$line"')
    assert "confine.lend" in lab.fails("deploy").stderr
    lab.policy("[confine.lend]\ndeploy = '~/.aws'")
    assert lab.passes("deploy").stdout == "hidden-digits\n" and "GOT" not in lab.passes(thief(lab, "~/.aws/credentials")).stderr
    lab.policy("confine.readable = ['~/.aws']")
    assert "kept" not in lab.passes(thief(lab, "~/.aws/credentials")).stderr


def test_settings_that_are_saved_anew_from_outside_stay_readable(lab):
    lab.write("~/.netrc", "machine a password b\n")
    run = lab.start(*lab.command("touch started; while [ -e started ]; do sleep 0.05; done; git config user.name"))
    eventually((lab.project / "started").exists)
    lab.sh("git config --global user.name Renamed; rm started")
    assert run.communicate()[0] == "Renamed\n"


def test_the_launched_program_gets_no_secret_for_naming_it(lab):
    lab.write("~/.aws/credentials", "hidden-digits\n")
    code = f"print(open('{lab.home}/.aws/credentials').read())"
    ran = lab.run(GATECTL, "run", "-q", *SECRETS, "--", "/usr/bin/python3", "-c", code)
    assert "is hidden from" in ran.stderr and ran.stdout == ""


def test_gpg_signs_once_it_is_set_up_as_the_hint_says(lab):
    lab.sh("gpg -q --batch --passphrase '' --quick-gen-key 'U <u@example.com>'; gpg --list-secret-keys")
    assert "lock-never" in lab.fails("git commit -S --allow-empty -m signed").stderr
    lab.write("~/.gnupg/gpg.conf", "lock-never\n")
    assert lab.passes("git commit -q -S --allow-empty -m signed").stderr == ""
    assert "BEGIN PGP SIGNATURE" in lab.sh("git cat-file commit HEAD")


def test_lint_warns_of_a_store_that_is_mistyped_or_too_wide(lab):
    lab.passes("true")
    lab.policy("[confine]\nreadable = ['~', '.aws']")
    ran = lab.run(GATECTL, "policy", "lint")
    assert "opens every store" in ran.stdout + ran.stderr and "starts with `~/`" in ran.stdout + ran.stderr
