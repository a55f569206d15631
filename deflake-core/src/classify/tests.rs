//! The decision table, and what must hold whatever the evidence.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::config::When;
use crate::model::{Coverage, Evidence, FailureKind, Novelty, Record, Verdict};

const USUAL: Allowance = Allowance {
    reruns: 3,
    on_base: When::Auto,
    clean: When::Auto,
    in_ci: false,
    gate_depends_on_base: false,
    mass_failure: false,
    time_left: true,
};

fn trial(step: Step, coverage: Coverage, fails: bool) -> Trial {
    let coverage = if step == Step::Watched { coverage } else { Coverage::Unknown };
    Trial { step, coverage, error: fails.then(|| (FailureKind::Assertion, "boom".to_owned())) }
}

fn passed_at_base(coverage: Coverage) -> Dossier {
    let at_base = Record { passes: 1, ..Record::default() };
    Dossier { at_base, needs_second_look: true, ..Dossier::new(trial(Step::Watched, coverage, true)) }
}

fn unrecorded(coverage: Coverage) -> Dossier {
    Dossier { at_base: Record::default(), ..passed_at_base(coverage) }
}

/// Takes every step that is asked for. `world` says whether the nth attempt of a kind fails.
fn play(dossier: &mut Dossier, allowance: Allowance, mut world: impl FnMut(Step, usize) -> Trial) -> Conclusion {
    for _ in 0..200 {
        match decide(dossier, allowance) {
            Decision::Settle(conclusion) => return conclusion,
            Decision::Run(Step::FindPolluter) => dossier.polluter = Some(Polluter::NotFound),
            Decision::Run(step) => {
                let earlier = dossier.trials.iter().filter(|trial| trial.step == step).count();
                dossier.trials.push(world(step, earlier));
            }
        }
    }
    panic!("no verdict after 200 steps: {dossier:?}");
}

#[test]
fn the_table() {
    use Coverage::{Touched, Untouched};
    use Evidence::{Base, Coverage as Covered, History, Rerun};
    use Verdict::*;
    type World = fn(Step, usize) -> bool;
    let (always, once, only_here): (World, World, World) = (|_, _| true, |_, _| false, |step, _| step != Step::Base);
    let half_here: World = |step, nth| step != Step::Base && nth % 2 == 0;
    let no_reruns = Allowance { reruns: 0, ..USUAL };
    let in_ci = Allowance { in_ci: true, ..USUAL };
    let failing = Record { passes: 0, failures: 2, signatures: vec!["boom".to_owned()] };
    type Case = (&'static str, Dossier, Allowance, World, Verdict, Option<Evidence>, usize);
    let cases: Vec<Case> = vec![
        ("untouched, no reruns", passed_at_base(Untouched), no_reruns, always, Flaky, Some(Covered), 1),
        ("untouched, then passes", passed_at_base(Untouched), USUAL, once, Flaky, Some(Covered), 2),
        ("untouched, never passes", passed_at_base(Untouched), USUAL, always, Flaky, Some(Covered), 3),
        (
            "out of reach",
            Dossier { needs_second_look: false, ..passed_at_base(Untouched) },
            USUAL,
            always,
            Flaky,
            Some(Covered),
            1,
        ),
        (
            "unseen",
            Dossier { unseen_change: true, ..passed_at_base(Untouched) },
            USUAL,
            always,
            Unresolved,
            Some(Rerun),
            4,
        ),
        ("ordinary bug", passed_at_base(Touched), USUAL, always, Regression, Some(Rerun), 4),
        (
            "one of many bugs",
            passed_at_base(Touched),
            Allowance { mass_failure: true, ..USUAL },
            always,
            Regression,
            Some(Rerun),
            2,
        ),
        ("bug, first run", unrecorded(Touched), USUAL, only_here, Regression, Some(Base), 6),
        ("no history, no reruns", unrecorded(Untouched), no_reruns, always, Unresolved, None, 1),
        ("no history, passes", unrecorded(Untouched), USUAL, once, Flaky, Some(Rerun), 2),
        ("broken before", unrecorded(Touched), USUAL, always, Preexisting, Some(Base), 8),
        (
            "known broken",
            Dossier { at_base: failing, ..unrecorded(Touched) },
            USUAL,
            always,
            Preexisting,
            Some(History),
            4,
        ),
        ("expired", passed_at_base(Touched), in_ci, always, Environment, Some(Base), 7),
        ("touched, fails once", passed_at_base(Touched), USUAL, once, Flaky, Some(Rerun), 12),
        ("known flake", Dossier { known_flaky: true, ..passed_at_base(Touched) }, USUAL, once, Flaky, Some(History), 2),
        ("made flaky", passed_at_base(Touched), USUAL, half_here, NewFlake, Some(Base), 21),
        ("as flaky as before", passed_at_base(Touched), USUAL, |_, nth| nth % 2 == 0, Flaky, Some(Base), 24),
        (
            "new and flaky",
            Dossier { novelty: Novelty::New, ..unrecorded(Touched) },
            USUAL,
            once,
            NewFlake,
            Some(Rerun),
            2,
        ),
        (
            "hates tracers",
            passed_at_base(Untouched),
            USUAL,
            |step, _| step == Step::Watched,
            Infrastructure,
            Some(Rerun),
            10,
        ),
        (
            "needs neighbours",
            unrecorded(Untouched),
            USUAL,
            |step, _| step != Step::Together,
            Infrastructure,
            Some(Rerun),
            10,
        ),
        (
            "leftovers",
            unrecorded(Untouched),
            USUAL,
            |step, _| !matches!(step, Step::Base | Step::Clean),
            Flaky,
            Some(Rerun),
            12,
        ),
    ];
    for (name, mut dossier, allowance, fails, verdict, evidence, attempts) in cases {
        let coverage = dossier.trials[0].coverage;
        let conclusion = play(&mut dossier, allowance, |step, nth| trial(step, coverage, fails(step, nth)));
        assert_eq!(
            (conclusion.verdict, conclusion.evidence, dossier.trials.len()),
            (verdict, evidence, attempts),
            "{name}"
        );
    }
}

#[test]
fn a_flake_that_hides_a_bug_is_a_regression() {
    let conclusion =
        play(&mut passed_at_base(Coverage::Untouched), USUAL, |step, _| trial(step, Coverage::Touched, true));
    assert_eq!(conclusion.verdict, Verdict::Regression);
}

#[test]
fn thin_evidence_excuses_nothing() {
    use Coverage::{Touched, Unknown, Untouched};
    fn other_error(step: Step) -> Trial {
        Trial { error: Some((FailureKind::Assertion, "another".to_owned())), ..trial(step, Touched, true) }
    }
    let known = |dossier| Dossier { known_flaky: true, ..dossier };
    let unwatched = Dossier { trials: vec![trial(Step::Unwatched, Unknown, true)], ..passed_at_base(Unknown) };
    let gated = Allowance { gate_depends_on_base: true, ..USUAL };
    type Case = (&'static str, Dossier, Allowance, fn(Step, usize) -> Trial, Verdict);
    let cases: Vec<Case> = vec![
        (
            "the failure went unwatched, and takes a changed branch",
            unwatched,
            USUAL,
            |step, nth| {
                if step == Step::Watched && nth % 2 == 1 {
                    trial(step, Touched, true)
                } else {
                    trial(step, Untouched, false)
                }
            },
            Verdict::NewFlake,
        ),
        (
            "a known flake has a new error",
            known(passed_at_base(Touched)),
            USUAL,
            |step, nth| {
                if step == Step::Watched && nth % 2 == 1 { other_error(step) } else { trial(step, Touched, false) }
            },
            Verdict::NewFlake,
        ),
        (
            "a known flake now always fails in company",
            known(Dossier { company: Company::Suspects, ..passed_at_base(Touched) }),
            USUAL,
            |step, _| trial(step, Touched, step == Step::Shared),
            Verdict::NewFlake,
        ),
        (
            "an old bug has a new error",
            unrecorded(Touched),
            gated,
            |step, _| if step == Step::Base { trial(step, Touched, true) } else { other_error(step) },
            Verdict::Unresolved,
        ),
        (
            "one failure at the base",
            Dossier {
                trials: [Step::Watched, Step::Base].map(|step| trial(step, Touched, true)).into(),
                ..unrecorded(Touched)
            },
            Allowance { time_left: false, ..gated },
            |step, _| trial(step, Touched, true),
            Verdict::Unresolved,
        ),
        (
            "changed code trips over old state",
            passed_at_base(Touched),
            Allowance { clean: When::Always, ..USUAL },
            |step, _| trial(step, Touched, step != Step::Clean),
            Verdict::Unresolved,
        ),
        (
            "no second look",
            Dossier { closed: [Step::Watched].into(), ..passed_at_base(Untouched) },
            USUAL,
            |step, _| trial(step, Untouched, true),
            Verdict::Unresolved,
        ),
        (
            "a rerun that we did not watch reports a touch",
            passed_at_base(Untouched),
            USUAL,
            |step, _| Trial {
                coverage: if step == Step::Watched { Untouched } else { Touched },
                ..trial(step, Touched, true)
            },
            Verdict::Regression,
        ),
    ];
    for (name, mut dossier, allowance, world, verdict) in cases {
        assert_eq!(play(&mut dossier, allowance, world).verdict, verdict, "{name}");
    }
}

fn one_of<T: Clone + std::fmt::Debug>(values: &'static [T]) -> impl Strategy<Value = T> {
    proptest::sample::select(values)
}

prop_compose! {
    fn any_dossier()(
        coverage in one_of(Coverage::ALL),
        novelty in one_of(Novelty::ALL),
        company in one_of(&[Company::Nobody, Company::SharedProcess, Company::Suspects]),
        (passes, failures) in (0..3u32, 0..3u32),
        [watched, passed_at_ancestor, known_flaky, needs_second_look, unseen_change] in any::<[bool; 5]>(),
        closed in proptest::collection::btree_set(one_of(&[Step::Shared, Step::Together, Step::Clean, Step::Base]), 0..3),
    ) -> Dossier {
        let at_base = Record { passes, failures, signatures: vec!["boom".to_owned(); failures.min(1) as usize] };
        let first = Dossier::new(trial(if watched { Step::Watched } else { Step::Unwatched }, coverage, true));
        Dossier { novelty, at_base, passed_at_ancestor, known_flaky, needs_second_look, unseen_change, company, closed, ..first }
    }
}

prop_compose! {
    fn any_allowance()(
        reruns in 0..5u32,
        (on_base, clean) in (one_of(When::ALL), one_of(When::ALL)),
        [in_ci, gate_depends_on_base, mass_failure, time_left] in any::<[bool; 4]>(),
    ) -> Allowance {
        Allowance { reruns, on_base, clean, in_ci, gate_depends_on_base, mass_failure, time_left }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn nothing_is_excused_without_grounds(
        mut dossier in any_dossier(),
        allowance in any_allowance(),
        (here, at_base) in (one_of(&[0.1, 0.5, 0.9, 1.0]), one_of(&[0.0, 0.5, 1.0])),
        seed: u64,
    ) {
        let mut random = fastrand::Rng::with_seed(seed);
        let usual = dossier.trials[0].coverage;
        let conclusion = play(&mut dossier, allowance, |step, _| {
            let coverage = if random.u8(..4) == 0 { Coverage::ALL[random.usize(..3)] } else { usual };
            let mut trial = trial(step, coverage, random.f64() < if step == Step::Base { at_base } else { here });
            if let Some(error) = trial.error.as_mut().filter(|_| random.u8(..10) == 0) {
                error.0 = FailureKind::Crash;
            }
            trial
        });
        let ever_passed = dossier.head().any(|trial| trial.error.is_none());
        if conclusion.verdict == Verdict::Flaky {
            prop_assert_eq!(dossier.novelty, Novelty::Unchanged, "a new or edited test was excused");
            prop_assert!(ever_passed || dossier.is_untouched(), "a test that never passed was excused, though not untouched");
            prop_assert!(ever_passed || dossier.at_base.passes > 0 || dossier.passed_at_ancestor, "no history, yet excused");
            prop_assert!(ever_passed || !dossier.head().any(|trial| trial.failed_by(FailureKind::Crash)), "a crash was excused");
            let repeated = dossier.head().filter(|trial| trial.error.is_some() && trial.coverage == Coverage::Touched).count() > 2;
            prop_assert!(!repeated || dossier.same_failures_at_base() > 0, "repeated failures here were excused with none at the base");
        }
        if allowance.reruns == 0 && allowance.on_base != When::Always && allowance.clean != When::Always {
            prop_assert_eq!(dossier.trials.len(), 1);
        }
        prop_assert!(dossier.trials.iter().all(|trial| !dossier.closed.contains(&trial.step)));
    }
}
