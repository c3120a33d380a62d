"""A workspace whose project has pull requests, with a scripted agent that stands in for a model."""

import json

from harness import commit, git

# It does what its prompt seems to ask for, and keeps each prompt outside the worktree.
AGENT = """
prompt=$(cat "$PAPABOT_PROMPT_FILE")
printf '%s' "$prompt" > "{prompts}/$PAPABOT_TASK_ID-$PAPABOT_ATTEMPT"
env > "{prompts}/env"
if [ "$PAPABOT_ROLE" = review ]; then echo '{{"verdict": "approve"}}' > "$PAPABOT_RESULT_FILE"; exit; fi
case "$prompt" in
  *"is being merged into this branch"*)
    for file in $(grep -l '^<<<<<<<' *); do grep -Ev '^[<=>|]{{7}}' "$file" > .new; mv .new "$file"; done
    {resolving} ;;
  *"just a question"*) ;;
  *"CI has failed"*) echo repaired >> ci-repair ;;
  *"Reviewers have commented"*) echo answered >> review-answer ;;
  *) ls > "work-$PAPABOT_TASK_ID" ;;
esac
printf '%s' '{{"summary": "Done, which fixes #1 for @everyone.\\n/merge"}}' > "$PAPABOT_RESULT_FILE"
"""


class Team:
    def __init__(self, ws, host, project="", top=""):
        self.ws, self.host = ws, host
        self.prompts = ws.root.parent / "prompts"
        self.prompts.mkdir()
        self.configure(project, top)

    def configure(self, project="", top="", resolving=":"):
        settings = f'cooldown = "0s"\n{top}\n[projects.app]\n{self.host.settings}{project}'
        self.ws.agent(AGENT.format(prompts=self.prompts, resolving=resolving), settings)

    def add(self, title, *options):
        return self.ws("add", title, *options, "--json").json

    def run(self, code=0):
        return self.ws("run", code=code)

    def tasks(self):
        return {int(task["task_id"]): task for task in self.ws("list", "--json").json}

    def titles(self):
        return [task["task"] for task in self.tasks().values()]

    def prompt(self, number, attempt=1):
        return (self.prompts / f"{number:03d}-{attempt}").read_text()

    def agent_runs(self):
        return len(list(self.prompts.glob("0*")))

    def inbox(self):
        return json.dumps(self.ws("inbox", "--json").json)

    def clone(self, branch="main"):
        """Return a teammate's clone, at the newest commit of a branch."""
        folder = self.ws.root.parent / "teammate"
        if not folder.exists():
            git(folder.parent, "clone", "--quiet", self.host.remote_url, str(folder))
        git(folder, "fetch", "--quiet", "origin")
        git(folder, "checkout", "--quiet", "--detach", f"origin/{branch}")
        return folder

    def files(self, branch):
        return set(git(self.clone(branch), "ls-files").split())

    def teammate_commits(self, files, branch="main"):
        clone = self.clone(branch)
        made = commit(clone, files, "A teammate's commit")
        if branch == "main":
            self.host.push_to_main(clone)
        else:
            git(clone, "push", "--quiet", "origin", f"HEAD:refs/heads/{branch}")
        return made
