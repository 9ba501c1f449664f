"""deploy/template.yaml against AWS's quotas and validation rules, which neither moto nor cfn-lint applies to it."""

import itertools
import json
import os
import re

import boto3
import pytest
from gate import GLUE, allows, listed
from stack import TEMPLATE, Stack

MANAGED_POLICY_SIZE, INLINE_POLICIES_SIZE, POLICIES_PER_ROLE = 6_144, 10_240, 10
PARAMETER_SIZE = 4_096
MODES, RUNNERS = (TEMPLATE["Parameters"][name]["AllowedValues"] for name in ("Mode", "Runner"))
KEY = "arn:aws:kms:us-east-1:123456789012:key/1234abcd-12ab-34cd-56ef-1234567890ab"
SECRET = "arn:aws:secretsmanager:us-east-1:123456789012:secret:alerts/slack-AbC123"


def offline(**given: str) -> Stack:
    return Stack(**{"Databases": "shop,logs", "DataBuckets": "lake,raw"} | given)


def names(count: int, length: int) -> str:
    return ",".join(f"{number}a".ljust(length, "a") for number in range(count))


def fullest(length: int, extra: int, allowance: int) -> str:
    """A list to which not one character can be added, where each name counts `extra` more than its length."""
    count = min(allowance // (length + extra), (PARAMETER_SIZE + 1) // (length + 1))
    text = names(count, length)
    return text + "a" * min(allowance - count * (length + extra), PARAMETER_SIZE - len(text))


# The limits that docs/operations.md states. test_deploy_image.py holds deploy.sh to them.
FULLEST = {
    f"{length} characters": {
        "Databases": fullest(length, 36, 5_900),
        "DataBuckets": fullest(length, 16, 6_000),
        "DataKeyArns": fullest(75, 3, 3_000),
        "AssumeRoleArns": fullest(60, 3, 2_000),
    }
    for length in (4, 20, 30, 63, 79, 255)
}


def size(policy: dict) -> int:
    return len(json.dumps(policy, separators=(",", ":")))


def with_long_names(mode: str, view_database: str, lists: dict[str, str]) -> Stack:
    """A stack with every option that adds to the role, in the region whose ARNs are longest."""
    stack = offline(
        Mode=mode,
        CheckViews="true",
        HelperDatabase="h" * 64,
        ViewDatabase=view_database,
        ConfigObject=f"{'b' * 63}/{'k' * 1024}",
        CatalogKeyArn=KEY,
        StateKeyArn=KEY,
        **lists,
    )
    stack.ids |= {"AWS::Partition": "aws-us-gov", "AWS::Region": "ap-southeast-7", "Bucket": "b" * 63}
    stack.ids |= {"Workgroup": "w" * 128, "Topic": f"arn:aws-us-gov:sns:ap-southeast-7:123456789012:{'t' * 256}"}
    return stack


@pytest.mark.parametrize("lists", FULLEST.values(), ids=FULLEST)
def test_the_policies_fit_in_iam_at_the_stated_limits(lists):
    for mode, view_database in itertools.product(MODES, ["", "v" * 64]):
        stack = with_long_names(mode, view_database, lists)
        assert max(map(size, stack.managed_policies().values())) <= MANAGED_POLICY_SIZE
        assert sum(map(size, stack.inline_policies().values())) <= INLINE_POLICIES_SIZE


def test_the_role_reaches_89_databases_and_99_buckets_and_has_five_extra_policies():
    iam = boto3.client("iam")
    statement = {"Effect": "Allow", "Action": "glue:GetTags", "Resource": "*"}
    extra = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    made = [iam.create_policy(PolicyName=os.urandom(8).hex(), PolicyDocument=extra) for _ in range(5)]
    extras = [reply["Policy"]["Arn"] for reply in made]
    databases = [f"analytics_prod_customer_{number:03}_eu" for number in range(89)]
    buckets = [f"example-datalake-raw-123456789012-eu-{number:03}" for number in range(99)]
    given = {"Databases": ",".join(databases), "DataBuckets": ",".join(buckets), "ExtraPolicyArns": ",".join(extras)}
    stack = Stack(Mode="views-and-sync", CheckViews="true", **given).create()

    # moto makes the policies, but ignores a role's ManagedPolicyArns.
    attached = stack.properties("TaskRole")["ManagedPolicyArns"]
    assert set(extras) < set(attached) and len(attached) == POLICIES_PER_ROLE
    versions = [iam.get_policy_version(PolicyArn=arn, VersionId="v1") for arn in attached]
    documents = [version["PolicyVersion"]["Document"] for version in versions]
    assert max(map(size, documents)) <= MANAGED_POLICY_SIZE
    statements = [statement for document in documents for statement in document["Statement"]]
    for name in databases:
        assert allows(statements, "glue:CreateTable", f"{GLUE}database/{name}")
        assert allows(statements, "glue:CreateTable", f"{GLUE}table/{name}/orders_corrected")
        assert allows(statements, "glue:UpdatePartition", f"{GLUE}table/{name}/orders")
    for name in buckets:
        assert allows(statements, "s3:ListBucket", f"arn:aws:s3:::{name}")
        assert allows(statements, "s3:GetObject", f"arn:aws:s3:::{name}/key")


@pytest.mark.parametrize("runner, starter", [("scheduled", "Trigger"), ("service", "Service"), ("batch", "Trigger")])
def test_no_task_starts_before_its_policies_are_attached(runner, starter):
    stack = offline(Runner=runner, Mode="views-and-sync")
    policies = {name for name, resource in stack.resources.items() if resource["Type"] == "AWS::IAM::ManagedPolicy"}
    assert policies and policies == stack.managed_policies().keys()
    assert policies | {"TaskRole", "ExecutionRole"} <= stack.waits_for(starter)


@pytest.mark.parametrize("mode", MODES)
def test_a_view_database_takes_the_right_to_make_views_from_the_others(mode):
    statements = offline(Mode=mode, ViewDatabase="fixed").statements()
    for action in "glue:CreateTable", "glue:UpdateTable", "glue:DeleteTable":
        assert allows(statements, action, f"{GLUE}table/fixed/hits_corrected") == ("views" in mode)
        assert not allows(statements, action, f"{GLUE}table/fixed/hits")
        for_sync = "sync" in mode and action == "glue:UpdateTable"
        assert allows(statements, action, f"{GLUE}database/logs") == for_sync
        assert allows(statements, action, f"{GLUE}table/logs/hits_corrected") == for_sync


def test_the_rules_take_exactly_the_sizes_that_fargate_has():
    batch = boto3.client("batch").meta.service_model
    manual = batch.shape_for("ResourceRequirement").members["value"].documentation
    table = re.findall(r"value = ([\d.]+) +MEMORY += ([\d, or]+)", re.sub("<.*?>", " ", manual))
    sizes = {vcpus: re.findall(r"\d+", text) for vcpus, text in table}
    for cpu in TEMPLATE["Parameters"]["Cpu"]["AllowedValues"]:
        job = offline(Runner="batch", Cpu=cpu).properties("JobDefinition")["ContainerProperties"]
        vcpus = job["ResourceRequirements"][0]["Value"]
        assert float(vcpus) * 1024 == int(cpu)
        for runner in RUNNERS:
            stack, taken = offline(Runner=runner, Cpu=cpu), []
            for memory in map(str, range(0, 33_000, 256)):
                stack.ids["Memory"] = memory
                if not stack.refusals():
                    taken.append(memory)
            assert taken == sizes[vcpus]
    assert offline(Memory="512").refusals() == ["With Cpu 1024, Memory must be 2048 to 8192, in steps of 1024."]


def test_the_service_runs_one_task_at_most_and_so_turns_rebalancing_off():
    service = offline(Runner="service").properties("Service")
    assert service["DeploymentConfiguration"]["MaximumPercent"] == 100
    assert service["AvailabilityZoneRebalancing"] == "DISABLED"


def test_ecs_may_decrypt_the_webhook_s_secret_and_nothing_else():
    def for_keys(stack: Stack, role: str) -> list[dict]:
        return [own for own in stack.statements(role) if any("kms:" in action for action in listed(own["Action"]))]

    stack = offline(WebhookSecretArn=SECRET)
    [statement] = for_keys(stack, "ExecutionRole")
    assert statement["Action"] == "kms:Decrypt" and allows([statement], "kms:Decrypt", KEY)
    assert statement["Condition"] == {
        "StringEquals": {"kms:EncryptionContext:SecretARN": SECRET},
        "StringLike": {"kms:ViaService": "secretsmanager.*"},
    }
    assert not for_keys(stack, "TaskRole") and not for_keys(offline(), "ExecutionRole")


def test_a_given_vpc_s_own_dns_resolvers_can_be_reached():
    def ways_out(stack: Stack) -> set[tuple]:
        rules = stack.properties("SecurityGroup")["SecurityGroupEgress"]
        return {(rule["IpProtocol"], rule["FromPort"], rule["ToPort"]) for rule in rules}

    assert ways_out(offline(VpcId="vpc-1", SubnetIds="s")) == {("tcp", 443, 443), ("tcp", 53, 53), ("udp", 53, 53)}
    assert ways_out(offline()) == {("tcp", 443, 443)}


@pytest.mark.parametrize("blank", ["", " ", "\t", ",", " , "])
@pytest.mark.parametrize("runner", RUNNERS)
def test_no_blank_parameter_reaches_the_task(runner, blank):
    # The binary reads a blank config as no config, which is what it is.
    for name in TEMPLATE["Parameters"].keys() - ({"Config"} if blank else set()):
        stack = offline(**{"Runner": runner, "Mode": "views-and-sync", "CheckViews": "true", name: blank})
        if stack.refusals():
            continue
        containers = stack.properties("TaskDefinition")["ContainerDefinitions"]
        containers += [job["ContainerProperties"] for job in stack.of_type("AWS::Batch::JobDefinition")]
        for container in containers:
            values = container["Command"] + [item["Value"] for item in container["Environment"]]
            assert all(value.strip(" \t,") for value in values), name


@pytest.mark.parametrize(
    "name, good, bad",
    [
        ("Schedule", "cron(0 6 * * ? *)", "cron(0 6 * * *)"),
        ("Schedule", "cron(0/15 8 ? * MON-FRI *)", "cron(0 6 * * * *)"),
        ("RepairTables", "shop.*, logs.hits,", ","),
        ("TimeZone", "America/Argentina/Buenos_Aires", ""),
        ("AlertEmail", "data+drift@example.com", "a@example.com,b@example.com"),
        ("WebhookSecretArn", SECRET, SECRET.removesuffix("-AbC123")),
        ("WebhookSecretArn", SECRET, SECRET + ":url::"),
        ("DataKeyArns", f"{KEY}, {KEY}", f"{KEY},alias/lake"),
        ("CatalogKeyArn", KEY, KEY.split("/")[1]),
        ("StateKeyArn", KEY, "alias/state"),
        ("AssumeRoleArns", "arn:aws:iam::*:role/audit", "audit"),
        ("ExtraPolicyArns", "arn:aws:iam::aws:policy/ReadOnlyAccess", "ReadOnlyAccess"),
    ],
)
def test_a_value_that_aws_would_refuse_later_is_refused_at_once(name, good, bad):
    assert offline(**{name: good}).refusals() == []
    assert offline(**{name: bad}).refusals() == [f"{name} does not match its pattern."]
