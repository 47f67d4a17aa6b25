"""The vendors' own SDKs, set up by the very lines that the manual gives."""
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

from support.programs import run

E2E = Path(__file__).resolve().parents[1]
PAGE = (E2E.parents[1] / "docs" / "calling-an-api.md").read_text()
API_KEY = "the-clients-secret"
KEY_VARIABLES = """
    STRIPE_API_KEY OPENAI_API_KEY ANTHROPIC_API_KEY GITHUB_TOKEN AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN
""".split()
PROMPT = 'model: "m", max_tokens: 9, messages: [{ role: "user", content: "Hi" }]'


def table_row(start):
    return re.search(rf"^\| ({re.escape(start)}.*) \|$", PAGE, re.M)[1].split(" | ")


def code_in(cell):
    return re.search("`(.*?)`", cell)[1]


@dataclass(frozen=True)
class Sdk:
    name: str  # its heading in the manual
    operation: str  # makes one thing at the provider with a POST, and gives its id
    imports: str = ""

    def __str__(self):
        return self.name

    @property
    def section(self):
        return PAGE.split(f"\n## {self.name}\n")[1].split("\n## ")[0]

    @property
    def retries_off(self):
        """The option that the manual names."""
        return code_in(table_row(f"[{self.name}]")[-1])

    def set_up(self, proxy, add, remove):
        lines = re.search(r"```js\n(.*?)```", self.section, re.S)[1]
        lines = lines.replace("8080", proxy.address.rpartition(":")[2])
        if remove:
            lines = lines.replace(f"  {remove},\n", "")
        return lines.replace("{\n", f"{{\n  {add},\n", 1) if add else lines

    def call(self, proxy, operation=None, add="", remove=""):
        """Gives {"result": ...}, or what the manual says can be read from the error that was thrown."""
        status, cause, stop = map(code_in, table_row(f"{self.name} |")[1:])
        script = f"""
            {self.imports}
            {self.set_up(proxy, add, remove)}
            const report = await (async () => {operation or self.operation})().then(
              (result) => ({{ result }}),
              (error) => {{
                if (!{status}) throw error;
                return {{ status: {status}, cause: {cause}, stop: {stop} }};
              }},
            );
            process.stdout.write(JSON.stringify(report), () => process.exit());
        """
        # Nothing of the caller's may lead an SDK to a real account or to a metadata service.
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(proxy.folder),
            "AWS_ACCESS_KEY_ID": "AKIDTEST",
            "AWS_EC2_METADATA_DISABLED": "true",
            **dict.fromkeys(KEY_VARIABLES, API_KEY),
        }
        assert (E2E / "node_modules").is_dir(), f"run `npm ci` in {E2E}"
        return json.loads(run("node", "--input-type=module", input=script, cwd=E2E, env=environment).stdout)


STRIPE = Sdk("Stripe", '(await stripe.charges.create({ amount: 100, currency: "eur" })).id')
OPENAI = Sdk("OpenAI", f"(await openai.chat.completions.create({{ {PROMPT} }})).id")
ANTHROPIC = Sdk("Anthropic", f"(await anthropic.messages.create({{ {PROMPT} }})).id")
S3 = Sdk(
    "S3",
    '(await s3.send(new aws.CompleteMultipartUploadCommand({ Bucket: "b", Key: "k", UploadId: "u" }))).ETag',
    'import * as aws from "@aws-sdk/client-s3";',
)
GITHUB = Sdk("GitHub", '(await octokit.rest.issues.create({ owner: "o", repo: "r", title: "t" })).data.id')
SDKS = [STRIPE, OPENAI, ANTHROPIC, S3, GITHUB]
