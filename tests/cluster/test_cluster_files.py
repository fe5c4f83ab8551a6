"""The files in sweeps/clusters/, checked offline."""

import copy
import gzip
import shlex

import botocore.session
import jsonschema
import pytest
import yaml
from botocore.validate import validate_parameters
from ray._private.runtime_env.packaging import get_uri_for_directory
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.runtime_env import RuntimeEnv

from tests.cluster.processes import ROOT
from tradeoff.cluster.autoscalers import kuberay_config, node_types
from tradeoff.cluster.resources import Amount, NodeType

FOLDER = ROOT / "sweeps/clusters"
DOCKERFILE = (FOLDER / "Dockerfile").read_text()


def load(name):
    return yaml.safe_load((FOLDER / name).read_text())


def test_the_runtime_environment_is_valid_and_installs_nothing():
    assert set(RuntimeEnv(**load("runtime-env.yaml")).to_dict()) == {"env_vars", "excludes"}


def test_a_download_in_the_checkout_is_not_uploaded_with_a_job(tmp_path):
    def package(*names):
        for name in names:
            (tmp_path / name).write_text(name)
        return get_uri_for_directory(str(tmp_path), True, load("runtime-env.yaml")["excludes"])

    assert package("sweep.yaml") == package("CINIC-10.tar.gz", "mine.zip") != package("mine.py")
    assert package() == package("mine.tar") != package("moco.pth.tar")


def test_the_stack_gives_each_node_the_rights_that_the_aws_file_relies_on():
    config, stack = load("aws.yaml"), load("aws-stack.yaml")["Resources"]
    parts = {name: part["Properties"] for name, part in stack.items()}
    roles = {p["InstanceProfileName"]: p["Roles"][0]["Ref"] for p in parts.values() if "Roles" in p}
    head, worker = (
        roles[config["available_node_types"][kind]["node_config"]["IamInstanceProfile"]["Name"]]
        for kind in ("head", "gpu")
    )

    def rights(role):
        managed = [parts[p["Ref"]] for p in parts[role]["ManagedPolicyArns"] if "Ref" in p]
        policies = [*managed, *parts[role].get("Policies", ())]
        statements = [s for policy in policies for s in policy["PolicyDocument"]["Statement"]]
        return {action: s["Resource"] for s in statements for action in s["Action"]}

    assert rights(head)["iam:PassRole"] == {"Fn::GetAtt": [worker, "Arn"]}
    for role in (head, worker):
        assert {"ecr:GetAuthorizationToken", "ecr:BatchGetImage", "s3:PutObject"} <= {*rights(role)}
    assert config["docker"]["image"] == f"YOUR_REGISTRY/{parts['Images']['RepositoryName']}"
    assert f"--region {config['provider']['region']} " in config["initialization_commands"][0]


def test_ray_accepts_the_aws_file_and_installs_nothing_over_the_image():
    config = prepare_config(load("aws.yaml"))
    validate_config(config)
    assert config["head_setup_commands"] == config["worker_setup_commands"] == []
    assert node_types(config) == [NodeType(Amount(8, 1), 32)]


@pytest.mark.slow
def test_aws_has_a_cpu_head_and_spot_workers_from_zero_in_ec2s_own_terms():
    types = load("aws.yaml")["available_node_types"]
    launch = botocore.session.Session().get_service_model("ec2").operation_model("RunInstances")
    for kind in types.values():
        validate_parameters(
            kind["node_config"] | {"MinCount": 1, "MaxCount": 1}, launch.input_shape
        )
        assert (
            kind["node_config"]["InstanceType"] in launch.input_shape.members["InstanceType"].enum
        )
    assert "GPU" not in types["head"]["resources"]
    assert "InstanceMarketOptions" not in types["head"]["node_config"]
    assert types["gpu"]["min_workers"] == 0
    assert types["gpu"]["node_config"]["InstanceMarketOptions"] == {"MarketType": "spot"}


def closed(schema):
    """Kubernetes drops unknown fields, so the schema as published lets a typo through."""
    if isinstance(schema, list):
        return [closed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    strict = {name: closed(value) for name, value in schema.items()}
    if schema.get("type") == "object" and "properties" in schema:
        strict.setdefault("additionalProperties", False)
    return strict


def test_the_kuberay_manifest_meets_the_schema_which_catches_a_typo(real_data):
    text = gzip.decompress((real_data / "raycluster-crd.yaml.gz").read_bytes())
    versions = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))["spec"]["versions"]
    (schema,) = (v["schema"]["openAPIV3Schema"] for v in versions if v["name"] == "v1")
    validator, manifest = jsonschema.Draft7Validator(closed(schema)), load("kuberay.yaml")
    validator.validate(manifest)
    misspelt = copy.deepcopy(manifest)
    misspelt["spec"]["workerGroupSpecs"][0]["template"]["spec"]["containers"][0]["imgae"] = "x"
    assert not validator.is_valid(misspelt)


def test_kuberays_autoscaler_finds_gpu_workers_from_zero():
    manifest = load("kuberay.yaml")
    manifest["metadata"]["namespace"] = "default"
    config = kuberay_config(manifest)
    assert node_types(config) == [NodeType(Amount(6, 1), 32)]
    assert config["available_node_types"]["gpu"]["min_workers"] == 0
    assert Amount.of(config["available_node_types"]["headgroup"]["resources"]) == Amount()


def test_a_kuberay_workers_cache_and_scratch_files_are_on_a_disk_of_its_own():
    pod = load("kuberay.yaml")["spec"]["workerGroupSpecs"][0]["template"]["spec"]
    own = {volume["name"] for volume in pod["volumes"] if "ephemeral" in volume}
    (container,) = pod["containers"]
    variables = {variable["name"]: variable["value"] for variable in container["env"]}
    mounted = {mount["mountPath"] for mount in container["volumeMounts"] if mount["name"] in own}
    assert {variables["TRADEOFF_CACHE"], variables.get("TMPDIR", "/tmp")} <= mounted


def test_the_image_copies_what_exists_and_has_the_manifests_ray():
    copies = [shlex.split(line) for line in DOCKERFILE.splitlines() if line.startswith("COPY")]
    sources = {source for words in copies for source in words[1:-1]}
    assert all((ROOT / source).exists() for source in sources)
    assert {f"!{name}" for name in sources} <= {
        *(FOLDER / "Dockerfile.dockerignore").read_text().split()
    }
    assert f"]=={load('kuberay.yaml')['spec']['rayVersion']}" in DOCKERFILE
