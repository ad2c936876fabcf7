"""The ways in which the host makes an ECall and treats its status."""

from dataclasses import dataclass

from differential.generator.parameters import name_in

_STATUS_TREATMENTS = [
    *["check({});"] * 4,
    "CHECK({});",
    "{};",
    "sum += {};",
    'if ({} != SGX_SUCCESS) puts("failed");',
]


@dataclass(frozen=True)
class Wrapper:
    """A host function that makes one ECall, checks its status and returns its result."""

    result: str
    name: str
    declarations: list[str]
    body: list[str]

    def signature(self, prefix=""):
        return f"{self.result} {prefix}{self.name}({', '.join(self.declarations) or 'void'})"

    @property
    def arguments(self):
        return [name_in(each) for each in self.declarations]


def call_statements(part, ecall, result, arguments, enclave_id=None, *, may_print=True):
    """The statements that make the call, and declare the variable `result` if it has one."""
    program, random = part.program, part.random
    if may_print and not enclave_id and program.uses_wrappers and random.random() < 0.6:
        call = f"{_wrapper(program, ecall).name}({', '.join(arguments)});"
        return [f"{ecall.result} {result} = {call}" if result else call]
    treatment = random.choice(_STATUS_TREATMENTS) if may_print else "sum += {};"
    return _direct(ecall, result, arguments, enclave_id or ecall.enclave_id, treatment)


def _direct(ecall, result, arguments, enclave_id, treatment):
    if not result:
        return [treatment.format(f"{ecall.name}({', '.join([enclave_id, *arguments])})")]
    call = f"{ecall.name}({', '.join([enclave_id, f'&{result}', *arguments])})"
    return [f"{ecall.result} {result} = 0;", treatment.format(call)]


def _wrapper(program, ecall):
    if ecall.name not in program.wrappers:
        result = None if ecall.result == "void" else "result"
        arguments = [name_in(each) for each in ecall.declarations]
        body = _direct(ecall, result, arguments, ecall.enclave_id, "check({});")
        if result:
            body.append("return result;")
        wrapper = Wrapper(ecall.result, f"call_{ecall.name}", ecall.declarations, body)
        program.wrappers[ecall.name] = wrapper
    return program.wrappers[ecall.name]
