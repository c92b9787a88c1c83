from passsearch.llvm.builder import Builder, new_block
from passsearch.llvm.cloning import clone, clone_blocks, split_before
from passsearch.llvm.values import Predicate, Value, terminator
from tests.ir_text import check, kernel_ir, named

LOOP = """
entry:
  br label %loop
loop:
  %i = phi i32 [0, %entry], [%next, %loop]
  %cell = getelementptr inbounds i32, ptr %y, i32 %i
  store i32 %n, ptr %cell
  %next = add nsw i32 %i, 1
  %more = icmp slt i32 %next, %n
  br i1 %more, label %loop, label %done
done:
  %last = phi i32 [%i, %loop]
  store i32 %last, ptr %y
  ret void
"""


def opened():
    module, kernel = kernel_ir("ptr %y, i32 %n", LOOP).open()
    return module, kernel, named(kernel)


def test_a_loop_gets_a_second_version_for_one_size():
    module, kernel, values = opened()
    entry, loop, _ = kernel.blocks
    zero, four = (Value.constant(values["n"].type, number) for number in (0, 4))
    copies = clone_blocks(module, [loop], {values["n"]: four})
    terminator(entry).erase()
    builder = Builder.at_end(module, entry)
    builder.branch_if(builder.compare(Predicate.EQ, values["n"], four), copies.blocks[loop], loop)
    copies.values[values["i"]].add_incoming(zero, entry)
    values["last"].add_incoming(copies.values[values["i"]], copies.blocks[loop])
    module.verify()
    check(
        module.text(), "icmp eq i32 %n, 4\nstore i32 %n\nret void\ninbounds\nstore i32 4\nadd nsw\nicmp slt i32 ..., 4"
    )


def test_a_split_loop_keeps_its_phis_and_takes_a_branch():
    module, kernel, values = opened()
    store = values["cell"].users[0]
    head, tail = split_before(module, values["next"]), values["next"].block
    side = new_block(head)
    terminator(head).erase()
    builder = Builder.at_end(module, head)
    builder.branch_if(builder.compare(Predicate.UGT, values["i"], values["n"]), side, tail)
    builder = Builder.at_end(module, side)
    clone(builder, store, {values["n"]: values["i"]})
    builder.branch(tail)
    Builder(module, values["next"]).phi(values["i"].type, [(values["i"], head), (values["n"], side)])
    module.verify()
    assert len(kernel.blocks) == 5 and terminator(tail).successors[0] == head == store.block


def test_values_go_into_a_vector_and_come_out():
    module, _, values = opened()
    builder = Builder(module, values["next"])
    _, second = builder.elements(pair := builder.vector([values["i"], values["n"]]))
    builder.store(pair, values["y"], 8)
    values["next"].set_operand(1, second)
    module.run("instsimplify")
    check(module.text(), "store <2 x i32> ..., ptr %y, align 8\nadd nsw i32 %i, %n")
