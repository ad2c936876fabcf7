"""Writes a recipe's features into one program."""

from differential.generator.block import Block
from differential.generator.part import Part
from differential.generator.program import Program
from differential.generator.project import Project, project_of


def generate(recipe) -> Project:
    program = Program(recipe.seed)
    main = Block(Part(program, "main"))
    program.main = main
    for setting in recipe.chosen("setting") + recipe.chosen("linkage")[:1]:
        _use(program, setting)(program)
    for scene in recipe.chosen("scene"):
        part = _write_part(program, recipe, scene)
        if contexts := recipe.chosen_for(scene, "context"):
            _use(program, contexts[0])(main, part)
        else:
            main.add(f"sum = mix(sum, {part.run});")

    ending = Block(main.part)
    if endings := recipe.chosen("ending"):
        _use(program, endings[0])(ending)
    else:
        ending.add("sgx_destroy_enclave(eid);")
    # Only now is all the state known, since an ending may add some.
    for enclave in program.enclaves:
        main.call(enclave.add_checksum())
    main.lines += ['show("state", sum);', *program.finish, *ending.lines]
    return project_of(program)


def _write_part(program, recipe, scene):
    part = Part(program, scene.name)
    part.ecall_twists = [_use(program, each) for each in recipe.chosen_for(scene, "ecall_twist")]
    part.interludes = [_use(program, each) for each in recipe.chosen_for(scene, "interlude")]
    for twist in recipe.chosen_for(scene, "part_twist"):
        _use(program, twist)(part)
    part.write_entry(_use(program, scene))
    return part


def _use(program, feature):
    program.features.append(feature.name)
    return feature.write
