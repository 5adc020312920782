// Written by scripts/cpp_schema.py from proto/envbridge/v1/bridge.proto. Do not edit.
#pragma once

namespace envbridge::schema {

namespace capability {
constexpr int kUnspecified = 0;
constexpr int kRestart = 1;
constexpr int kPartialReset = 2;
constexpr int kFloat64Actions = 3;
constexpr int kAttachments = 4;
constexpr int kCompression = 5;
constexpr int kDemonstration = 6;
constexpr int kTypedValues = 7;
constexpr int kLooseActions = 8;
constexpr int kCall = 9;
constexpr int kAdvisoryMasks = 10;
constexpr int kPlannedFrames = 11;
}  // namespace capability

namespace actions {
constexpr int kBehavior = 1;
constexpr int kCount = 2;
constexpr int kIds = 3;
constexpr int kActions = 4;
}  // namespace actions

namespace agent_selection {
constexpr int kBehavior = 1;
constexpr int kIds = 2;
constexpr int kSeeds = 3;
}  // namespace agent_selection

namespace agents_added {
constexpr int kBehavior = 1;
constexpr int kIds = 2;
}  // namespace agents_added

namespace agents_removed {
constexpr int kBehavior = 1;
constexpr int kIds = 2;
constexpr int kRewards = 3;
constexpr int kCompletions = 4;
}  // namespace agents_removed

namespace agents_reset {
constexpr int kBehavior = 1;
constexpr int kIds = 2;
constexpr int kRewards = 3;
}  // namespace agents_reset

namespace arena_batch {
constexpr int kCount = 1;
constexpr int kIds = 2;
constexpr int kStates = 3;
constexpr int kTeamRewards = 4;
constexpr int kCompletions = 5;
constexpr int kInfo = 6;
}  // namespace arena_batch

namespace arenas {
constexpr int kCount = 1;
constexpr int kRoster = 2;
constexpr int kStateSpace = 3;
}  // namespace arenas

namespace arenas_reset {
constexpr int kIds = 1;
}  // namespace arenas_reset

namespace batch {
constexpr int kBehavior = 1;
constexpr int kCount = 2;
constexpr int kIds = 3;
constexpr int kObservations = 4;
constexpr int kRewards = 5;
constexpr int kCompletions = 6;
constexpr int kDeciding = 7;
constexpr int kMasks = 8;
constexpr int kInfo = 9;
constexpr int kActions = 10;
}  // namespace batch

namespace behavior {
constexpr int kName = 1;
constexpr int kObservationSpace = 2;
constexpr int kActionSpace = 3;
constexpr int kCapacity = 4;
constexpr int kHasMasks = 5;
constexpr int kAdvisoryMasks = 6;
}  // namespace behavior

namespace box_space {
constexpr int kDtype = 1;
constexpr int kShape = 2;
constexpr int kLow = 3;
constexpr int kHigh = 4;
}  // namespace box_space

namespace call {
constexpr int kName = 1;
constexpr int kBehavior = 2;
constexpr int kIds = 3;
constexpr int kArguments = 4;
constexpr int kKeywords = 5;
constexpr int kValues = 6;
}  // namespace call

namespace column {
constexpr int kKey = 1;
constexpr int kTensor = 2;
constexpr int kValues = 3;
}  // namespace column

namespace command {
constexpr int kNumber = 1;
constexpr int kReset = 2;
constexpr int kStep = 3;
constexpr int kSetParameters = 4;
constexpr int kRender = 5;
constexpr int kRelease = 6;
constexpr int kQuit = 7;
constexpr int kCall = 8;
}  // namespace command

namespace custom_space {
constexpr int kName = 1;
constexpr int kIsText = 2;
constexpr int kExamples = 3;
}  // namespace custom_space

namespace dict_space {
constexpr int kEntries = 1;
}  // namespace dict_space

namespace discrete_space {
constexpr int kN = 1;
constexpr int kStart = 2;
constexpr int kDtype = 3;
}  // namespace discrete_space

namespace entity_list_space {
constexpr int kItem = 1;
constexpr int kMaxLength = 2;
}  // namespace entity_list_space

namespace event {
constexpr int kAgentsAdded = 1;
constexpr int kAgentsRemoved = 2;
constexpr int kAgentsReset = 3;
constexpr int kBatch = 4;
constexpr int kArenasReset = 5;
constexpr int kArenaBatch = 6;
}  // namespace event

namespace exchange_request {
constexpr int kAttachment = 1;
constexpr int kHello = 2;
constexpr int kTick = 3;
constexpr int kInfoLayout = 4;
}  // namespace exchange_request

namespace exchange_response {
constexpr int kAttachment = 1;
constexpr int kWelcome = 2;
constexpr int kCommand = 3;
constexpr int kRefusal = 4;
}  // namespace exchange_response

namespace exposed {
constexpr int kName = 1;
constexpr int kIsMethod = 2;
}  // namespace exposed

namespace failure {
constexpr int kMessage = 1;
}  // namespace failure

namespace goodbye {
constexpr int kReason = 1;
}  // namespace goodbye

namespace graph_space {
constexpr int kNode = 1;
constexpr int kEdge = 2;
}  // namespace graph_space

namespace hello {
constexpr int kProtocolVersion = 1;
constexpr int kCapabilities = 2;
constexpr int kName = 3;
constexpr int kLabels = 4;
constexpr int kInstanceId = 5;
constexpr int kLaunchIndex = 6;
constexpr int kBehaviors = 7;
constexpr int kArenas = 8;
constexpr int kParameters = 9;
constexpr int kStepDuration = 10;
constexpr int kMaxEpisodeSteps = 11;
constexpr int kMaxEpisodeSeconds = 12;
constexpr int kRenderModes = 13;
constexpr int kHardware = 14;
constexpr int kRealTime = 15;
constexpr int kMetadata = 16;
constexpr int kExposed = 17;
}  // namespace hello

namespace info_column {
constexpr int kPath = 1;
constexpr int kTensor = 2;
constexpr int kValues = 3;
constexpr int kPresent = 4;
constexpr int kKeys = 5;
constexpr int kNumpyScalars = 6;
constexpr int kRowTypes = 7;
}  // namespace info_column

namespace info_layout {
constexpr int kColumns = 1;
}  // namespace info_layout

namespace multi_binary_space {
constexpr int kShape = 1;
}  // namespace multi_binary_space

namespace multi_discrete_space {
constexpr int kSizes = 1;
constexpr int kStarts = 2;
constexpr int kShape = 3;
constexpr int kDtype = 4;
}  // namespace multi_discrete_space

namespace named_space {
constexpr int kName = 1;
constexpr int kSpace = 2;
constexpr int kKey = 3;
}  // namespace named_space

namespace named_value {
constexpr int kName = 1;
constexpr int kValue = 2;
constexpr int kKey = 3;
}  // namespace named_value

namespace one_of_space {
constexpr int kSpaces = 1;
}  // namespace one_of_space

namespace parameter {
constexpr int kName = 1;
constexpr int kDefaultValue = 2;
constexpr int kLow = 3;
constexpr int kHigh = 4;
constexpr int kChoices = 5;
constexpr int kDescription = 6;
constexpr int kMayFail = 7;
}  // namespace parameter

namespace planned_info {
constexpr int kBlock = 1;
constexpr int kPath = 2;
constexpr int kDtype = 3;
constexpr int kShape = 4;
constexpr int kHasPresent = 5;
constexpr int kNumpyScalars = 6;
}  // namespace planned_info

namespace real_time {
constexpr int kActionTimeout = 1;
}  // namespace real_time

namespace refusal {
constexpr int kReason = 1;
}  // namespace refusal

namespace render {
constexpr int kMode = 1;
}  // namespace render

namespace reset {
constexpr int kEverything = 1;
constexpr int kSeed = 2;
constexpr int kTargets = 3;
constexpr int kOptions = 4;
}  // namespace reset

namespace seat {
constexpr int kName = 1;
constexpr int kBehavior = 2;
constexpr int kTeam = 3;
}  // namespace seat

namespace selection {
constexpr int kAgents = 1;
constexpr int kArenas = 2;
constexpr int kArenaSeeds = 3;
}  // namespace selection

namespace sequence_space {
constexpr int kItem = 1;
constexpr int kStack = 2;
}  // namespace sequence_space

namespace set_parameters {
constexpr int kValues = 1;
}  // namespace set_parameters

namespace space {
constexpr int kBox = 1;
constexpr int kDiscrete = 2;
constexpr int kMultiDiscrete = 3;
constexpr int kMultiBinary = 4;
constexpr int kText = 5;
constexpr int kTuple = 6;
constexpr int kDict = 7;
constexpr int kKeyedDict = 8;
constexpr int kEntityList = 9;
constexpr int kSequence = 10;
constexpr int kGraph = 11;
constexpr int kOneOf = 12;
constexpr int kCustom = 13;
}  // namespace space

namespace step {
constexpr int kActions = 1;
constexpr int kReset = 2;
constexpr int kTruncate = 3;
constexpr int kRestart = 4;
constexpr int kDemonstration = 5;
}  // namespace step

namespace tensor {
constexpr int kDtype = 1;
constexpr int kShape = 2;
constexpr int kData = 3;
constexpr int kOffset = 4;
constexpr int kLength = 5;
constexpr int kTexts = 6;
constexpr int kCompressed = 7;
}  // namespace tensor

namespace text_space {
constexpr int kMinLength = 1;
constexpr int kMaxLength = 2;
constexpr int kCharset = 3;
}  // namespace text_space

namespace tick {
constexpr int kNumber = 1;
constexpr int kCommand = 2;
constexpr int kElapsed = 3;
constexpr int kEvents = 4;
constexpr int kPictures = 5;
constexpr int kError = 6;
constexpr int kGoodbye = 7;
constexpr int kResults = 8;
constexpr int kCallFailure = 9;
}  // namespace tick

namespace tuple_space {
constexpr int kSpaces = 1;
}  // namespace tuple_space

namespace value {
constexpr int kFlag = 1;
constexpr int kInteger = 2;
constexpr int kNumber = 3;
constexpr int kText = 4;
constexpr int kTensor = 5;
constexpr int kItems = 6;
constexpr int kFields = 7;
constexpr int kBinary = 8;
constexpr int kDtype = 9;
}  // namespace value

namespace value_list {
constexpr int kItems = 1;
constexpr int kContainer = 2;
}  // namespace value_list

namespace value_map {
constexpr int kFields = 1;
}  // namespace value_map

namespace welcome {
constexpr int kProtocolVersion = 1;
constexpr int kCapabilities = 2;
constexpr int kMaxFrameBytes = 3;
constexpr int kMaxAgents = 4;
constexpr int kMaxNesting = 5;
}  // namespace welcome

}  // namespace envbridge::schema
