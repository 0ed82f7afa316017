//! What findings fall on, and why, with the built-in catalog and on the sample machine.

use shimgate_compile::examples::sample_setting;
use shimgate_compile::{Sample, compile};
use shimgate_control::BUILTIN;
use shimgate_engine::{Access, Action, Call, Cause, Circumstance, Effect, Entrance, Finding, Target, judge};

const WORKSPACE: &str = "/home/user/project";

fn finding(line: &str, effect: Effect) -> Finding {
    let compiled = compile(BUILTIN, &sample_setting(), &Sample).unwrap();
    let call = Call::new(Action::Shell(line), Some(WORKSPACE), Entrance::Link);
    let findings = judge(&compiled.open(BUILTIN).unwrap(), &Sample, call).unwrap().findings;
    findings.into_iter().map(|judged| judged.finding).find(|finding| finding.effect == effect).expect(line)
}

#[test]
fn a_finding_says_what_is_touched_and_how() {
    for (line, effect, path, access) in [
        ("touch f", Effect::Write, "/f", Access::Write),
        ("rm f", Effect::Write, "/f", Access::Remove),
        ("rm -r build", Effect::Write, "/build", Access::RemoveTree),
        ("echo > f", Effect::Write, "/f", Access::Redirect),
        ("git -C src clean -fd", Effect::Discard, "/src", Access::Discard),
        ("git -C src reset --hard", Effect::Discard, "", Access::DiscardTree),
        ("git -C src checkout -f", Effect::Discard, "", Access::DiscardTree),
    ] {
        let target = finding(line, effect).target.unwrap();
        assert_eq!(target.touched(), Some((format!("{WORKSPACE}{path}").as_str(), access)), "{line}");
    }
}

#[test]
fn apps_and_hosts_are_typed() {
    let app = Target::App { package: "com.a".into(), serial: Some("R5".into()) };
    assert_eq!(finding("adb -s R5 shell pm clear com.a", Effect::DeviceErase).target, Some(app));
    let host = finding("curl https://example.test:8443/a", Effect::NetOther).target;
    assert!(matches!(host, Some(Target::Host(ref endpoint)) if endpoint.port == Some(8443)), "{host:?}");
}

#[test]
fn a_cause_does_not_depend_on_the_spelling() {
    let cause = |line| finding(line, Effect::Discard).cause().clone();
    assert_eq!(cause("git reset --hard"), cause("git -C src reset --har HEAD~1"));
    assert_ne!(cause("git reset --hard"), cause("git switch -f main"));
    assert_eq!(cause("rm -rf .git"), Cause::Circumstance(Circumstance::DeletesHistory));
}
