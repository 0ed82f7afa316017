//! The tarball, its installer and the .deb, made from the built binaries. scripts/test-install covers cargo's routes.

use crate::support::process::Background;
use crate::support::{Run, Sandbox, built, in_checkout, installed};

const MAIN_JOB: &str =
    "gatectl run -q -- ls src; gatectl run -q -- cat .env || echo status $?; gatectl verify | cut -c 1-6";

#[test]
fn packages_install_work_upgrade_and_uninstall() {
    let mut sandbox = Sandbox::new();
    let binaries = built(env!("CARGO_BIN_EXE_gatectl")).with_file_name("");
    // Stripped copies, which pack in a fraction of the time.
    sandbox
        .sh("mkdir ../built; for own in gatectl gate-shim; do strip -o ../built/$own $0/$own; done")
        .arg(binaries)
        .run()
        .ok();
    sandbox.command(in_checkout("install/package")).args(["../out", "../built"]).run().ok();
    sandbox
        .sh("cd ../out && tar -xf *.tar.gz && dpkg-deb -x *.deb deb && dpkg-deb -I *.deb")
        .run()
        .ok()
        .says("Depends: libc6 (>= 2.");
    let install = "../out/shimgate-*/install --prefix ~/'my apps'";
    let prefix = sandbox.home.join("my apps");
    sandbox.sh(install).run().ok().says("my apps/bin to PATH");

    let system = sandbox.path.clone();
    for root in [sandbox.home.join("out/deb/usr"), prefix.clone()] {
        sandbox.path = format!("{}/bin:{system}", root.display());
        assert_eq!(sandbox.sh(MAIN_JOB).run().ok().out, "deep\nmain.rs\nstatus 75\nintact\n");
    }
    let share = prefix.join("share");
    sandbox
        .command(installed("man"))
        .arg("-M")
        .arg(share.join("man"))
        .arg("gatectl-policy-allow")
        .run()
        .ok()
        .says("--effect");
    let complete =
        "source \"$0\"; COMP_WORDS=(gatectl appr) COMP_CWORD=1; _gatectl gatectl appr gatectl; echo $COMPREPLY";
    sandbox
        .command("bash")
        .args(["-c", complete])
        .arg(share.join("bash-completion/completions/gatectl"))
        .run()
        .ok()
        .says("approve");
    let fish = "source $argv; complete -C 'gatectl run --conf'";
    sandbox
        .command(installed("fish"))
        .args(["-c", fish])
        .arg(share.join("fish/vendor_completions.d/gatectl.fish"))
        .run()
        .ok()
        .says("--confine");
    sandbox.command(installed("zsh")).arg("-n").arg(share.join("zsh/site-functions/_gatectl")).run().ok();

    let agent = "echo up; until [ -e go ]; do sleep 0.1; done; ls src; /bin/cat .env";
    let mut running = Background::start(sandbox.command(prefix.join("bin/gatectl")).args([
        "run",
        "--supervise",
        "--",
        "sh",
        "-c",
        agent,
    ]));
    running.prints("up\n");
    sandbox.sh(&format!("{install} && gatectl sync && {install} --uninstall")).run().ok().says("were kept");
    assert_eq!(sandbox.sh("find ~/'my apps' -type f").run().ok().out, "");
    sandbox.write("go", "");
    running.finish().exits(126).says("main.rs").says("read.secret");
    sandbox.gatectl("verify").run().ok();
}
