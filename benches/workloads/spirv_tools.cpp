// Assembles a compute shader, validates it, and prints its disassembly.

#include "digest.h"

#include <spirv-tools/libspirv.hpp>

namespace {

const char *const Shader = R"(
  OpCapability Shader
  OpMemoryModel Logical GLSL450
  OpEntryPoint GLCompute %main "main"
  OpExecutionMode %main LocalSize 8 8 1
  %void = OpTypeVoid
  %signature = OpTypeFunction %void
  %int = OpTypeInt 32 1
  %seven = OpConstant %int 7
  %main = OpFunction %void None %signature
  %entry = OpLabel
  %square = OpIMul %int %seven %seven
  OpReturn
  OpFunctionEnd
)";

} // namespace

int main() {
  spvtools::SpirvTools Tools(SPV_ENV_VULKAN_1_1);
  Tools.SetMessageConsumer([](spv_message_level_t, const char *, const spv_position_t &,
                              const char *Message) { puts(Message); });
  std::vector<uint32_t> Words;
  std::string Text;
  require(Tools.Assemble(Shader, &Words), "assembling");
  require(Tools.Validate(Words), "validating");
  require(Tools.Disassemble(Words, &Text), "disassembling");
  fputs(Text.c_str(), stdout);
}
