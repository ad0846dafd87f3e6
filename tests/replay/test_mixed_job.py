"""`agenc replay JOB` where not every trial is agenc's."""

from tests.rig.agenc import DONE
from tests.rig.trials import trajectory, trial


def test_other_agents_trials_are_passed_over_but_one_of_ours_with_no_transcript_is_not(agenc):
    job = agenc.folder / "job"
    theirs = trial(job, "task__a", trajectory())
    nothing = agenc("replay", job)
    assert nothing.code == 2 and "nothing to replay" in nothing.err

    agenc.run([DONE])
    trial(job, "task__b", agenc.export())
    ran = agenc("replay", job)
    assert ran.code == 0 and ran.out.startswith("identical") and "Skipping 1 trial" in ran.err
    assert agenc("replay", job, theirs).code == 2

    trial(job, "task__c", False, agent_info={"name": "agenc"})
    assert agenc("replay", job).code == 2
