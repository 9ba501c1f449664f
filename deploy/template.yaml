AWSTemplateFormatVersion: "2010-09-09"
Description: gluedrift audits a Glue Data Catalog against S3 on a schedule, and reports to CloudWatch.

Metadata:
  # W1030 objects to the empty default of SubnetIds, which the conditions keep from being used.
  cfn-lint: {config: {ignore_checks: [W1030]}}
  AWS::CloudFormation::Interface:
    ParameterGroups:
      - Label: {default: What to audit}
        Parameters: [Image, Databases, DataBuckets, CatalogId, Config, ConfigObject]
      - Label: {default: Repairs}
        Parameters: [Mode, RepairTables, HelperDatabase, ViewDatabase, CheckViews]
      - Label: {default: Running}
        Parameters: [Runner, Shards, Schedule, TimeZone, Architecture, Cpu, Memory]
      - Label: {default: Alerts and retention}
        Parameters: [AlertEmail, WebhookSecretArn, MaxHoursBetweenRuns, LogRetentionDays, ReportRetentionDays]
      - Label: {default: Keys and other accounts}
        Parameters: [DataKeyArns, CatalogKeyArn, StateKeyArn, AssumeRoleArns, ExtraPolicyArns]
      - Label: {default: Your own network}
        Parameters: [VpcId, SubnetIds, PublicIp, RouteTableIds, HasS3Endpoint]

Parameters:
  Image:
    Type: String
    Description: The container image, such as 123456789012.dkr.ecr.us-east-1.amazonaws.com/gluedrift:0.1.0
    MinLength: 1
  Databases:
    Type: CommaDelimitedList
    Description: The Glue databases to audit, with * and ?. The role can see no others.
    AllowedPattern: '[^A-Z:/\s]+'
    ConstraintDescription: must be lower-case names or patterns, separated by commas
  DataBuckets:
    Type: CommaDelimitedList
    Description: The buckets that hold their data, by name, with * and ?. The role can only list and read them.
    AllowedPattern: "[a-z0-9.*?_-]+"
    ConstraintDescription: must be bucket names without s3://, separated by commas
  CatalogId:
    Type: String
    Description: Another account's catalog. By default, this account's.
    Default: ""
    AllowedPattern: '(\d{12})?'
  Config:
    Type: String
    Description: A TOML config, as text of up to 4,096 bytes.
    Default: ""
  ConfigObject:
    Type: String
    Description: Instead of Config, a TOML file in S3, as bucket/key.
    Default: ""
    AllowedPattern: "([a-z0-9.-]+/.+)?"

  Mode:
    Type: String
    Description: audit only reads. views also writes corrective views, and sync edits tables and partitions.
    Default: audit
    AllowedValues: [audit, views, sync, views-and-sync]
  RepairTables:
    Type: String
    Description: The tables that views and sync are for, as database.table patterns separated by commas.
    Default: "*.*"
    # A blank value would leave the choice of tables to the config.
    AllowedPattern: '[\s,]*[^\s,][\s\S]*'
    ConstraintDescription: must name at least one pattern
  HelperDatabase:
    Type: String
    Description: The database for the views' helper tables. It is made on demand, and must hold nothing else.
    Default: gluedrift
    AllowedPattern: "[a-z0-9_]+"
  ViewDatabase:
    Type: String
    Description: One database for all views. It is made on demand. By default, each is beside its table.
    Default: ""
    AllowedPattern: "[a-z0-9_-]*"
  CheckViews:
    Type: String
    Description: Query each new view with Athena, in a workgroup of the stack's own.
    Default: "false"
    AllowedValues: ["false", "true"]

  Runner:
    Type: String
    Description: A Fargate task for each run, a service that stays up, or an AWS Batch array job and a merge.
    Default: scheduled
    AllowedValues: [scheduled, service, batch]
  Shards:
    Type: Number
    Description: The size of the Batch array. It may change without losing state.
    Default: 4
    MinValue: 2
    MaxValue: 1000
  Schedule:
    Type: String
    Description: rate(...) or EventBridge's six-field cron(...). A rate runs at once, too.
    Default: rate(1 day)
    AllowedPattern: 'rate\(.+\)|cron\( *(\S+ +){2}(\? +\S+ +\S+|\S+ +\S+ +\?) +\S+ *\)'
    ConstraintDescription: must be like rate(1 day) or cron(0 6 * * ? *), with ? in one of the two day fields
  TimeZone:
    Type: String
    Default: UTC
    AllowedPattern: '[\w/+-]{1,50}'
  Architecture:
    Type: String
    Description: The image's.
    Default: X86_64
    AllowedValues: [X86_64, ARM64]
  Cpu:
    Type: String
    Description: For each task, in 1,024ths of a vCPU.
    Default: "1024"
    AllowedValues: ["256", "512", "1024", "2048", "4096"]
  Memory:
    Type: String
    Description: For each task, in MiB. Fargate takes only certain sizes, from 2 to about 8 times Cpu.
    Default: "2048"
    AllowedPattern: '\d+'

  AlertEmail:
    Type: String
    Description: An address to subscribe to the digests and alarms.
    Default: ""
    AllowedPattern: '([^@\s]+@[^@\s]+)?'
    ConstraintDescription: must be one email address
  WebhookSecretArn:
    Type: String
    Description: A Secrets Manager secret that holds a webhook's address, for webhook_env = "ALERT_WEBHOOK".
    Default: ""
    AllowedPattern: '(arn:[^:]+:secretsmanager:[^:]+:\d{12}:secret:[^:]+-[A-Za-z0-9]{6})?'
    ConstraintDescription: must be the secret's full ARN, which ends in a hyphen and six characters
  MaxHoursBetweenRuns:
    Type: Number
    Description: An alarm is raised when no run has ended for this long.
    Default: 26
    MinValue: 2
    MaxValue: 168
  LogRetentionDays:
    Type: Number
    Default: 90
    AllowedValues: [7, 14, 30, 60, 90, 180, 365, 731, 1827, 3653]
  ReportRetentionDays:
    Type: Number
    Default: 90
    MinValue: 1

  DataKeyArns:
    Type: CommaDelimitedList
    Description: The KMS keys that encrypt the data.
    Default: ""
    AllowedPattern: ' *(\*|arn:.+)?'
  CatalogKeyArn:
    Type: String
    Description: The KMS key that encrypts the catalog.
    Default: ""
    AllowedPattern: ' *(\*|arn:.+)?'
  StateKeyArn:
    Type: String
    Description: A KMS key for the stack's bucket. By default, S3's own keys.
    Default: ""
    AllowedPattern: ' *(\*|arn:.+)?'
  AssumeRoleArns:
    Type: CommaDelimitedList
    Description: The roles that the config's [[catalogs]] name.
    Default: ""
    AllowedPattern: ' *(\*|arn:.+)?'
  ExtraPolicyArns:
    Type: CommaDelimitedList
    Description: Up to five further managed policies for the task, say for resource links into another catalog.
    Default: ""
    AllowedPattern: ' *(arn:.+)?'

  VpcId:
    Type: String
    Description: By default the stack makes a VPC with public subnets, an S3 endpoint and no NAT gateway.
    Default: ""
  SubnetIds:
    Type: CommaDelimitedList
    Description: With VpcId, up to 16. They need a way to Glue, ECR, CloudWatch Logs and SNS.
    Default: ""
  PublicIp:
    Type: String
    Description: With VpcId. ENABLED for public subnets.
    Default: DISABLED
    AllowedValues: [DISABLED, ENABLED]
  HasS3Endpoint:
    Type: String
    Description: With VpcId, true if the subnets already have an S3 gateway endpoint, so that reads cost no transfer.
    Default: "false"
    AllowedValues: ["false", "true"]
  RouteTableIds:
    Type: CommaDelimitedList
    Description: With VpcId, the subnets' route tables, to get an S3 gateway endpoint. Leave empty if they have one.
    Default: ""

Rules:
  OneConfig:
    Assertions:
      - Assert: !Or [!Equals [!Ref Config, ""], !Equals [!Ref ConfigObject, ""]]
        AssertDescription: Give Config or ConfigObject, not both.
  SubnetsWithVpc:
    RuleCondition: !Not [!Equals [!Ref VpcId, ""]]
    Assertions:
      - Assert: !Not [!Contains [!Ref SubnetIds, ""]]
        AssertDescription: VpcId needs SubnetIds.
  HelpersApart:
    RuleCondition: !Contains [[views, views-and-sync], !Ref Mode]
    Assertions:
      - Assert: !Not [!Contains [!Ref Databases, !Ref HelperDatabase]]
        AssertDescription: HelperDatabase must not be one of Databases, since the role may delete its tables.
  # ECS and Batch take the same sizes on Fargate.
  MemoryFor256:
    RuleCondition: !Equals [!Ref Cpu, "256"]
    Assertions:
      - Assert: !Contains [["512", "1024", "2048"], !Ref Memory]
        AssertDescription: With Cpu 256, Memory must be 512, 1024 or 2048.
  MemoryFor512:
    RuleCondition: !Equals [!Ref Cpu, "512"]
    Assertions:
      - Assert: !Contains [["1024", "2048", "3072", "4096"], !Ref Memory]
        AssertDescription: With Cpu 512, Memory must be 1024 to 4096, in steps of 1024.
  MemoryFor1024:
    RuleCondition: !Equals [!Ref Cpu, "1024"]
    Assertions:
      - Assert: !Contains [["2048", "3072", "4096", "5120", "6144", "7168", "8192"], !Ref Memory]
        AssertDescription: With Cpu 1024, Memory must be 2048 to 8192, in steps of 1024.
  MemoryFor2048:
    RuleCondition: !Equals [!Ref Cpu, "2048"]
    Assertions:
      - Assert: !Contains
          - ["4096", "5120", "6144", "7168", "8192", "9216", "10240", "11264", "12288", "13312", "14336", "15360", "16384"]
          - !Ref Memory
        AssertDescription: With Cpu 2048, Memory must be 4096 to 16384, in steps of 1024.
  MemoryFor4096:
    RuleCondition: !Equals [!Ref Cpu, "4096"]
    Assertions:
      - Assert: !Contains
          - ["8192", "9216", "10240", "11264", "12288", "13312", "14336", "15360", "16384", "17408", "18432", "19456",
             "20480", "21504", "22528", "23552", "24576", "25600", "26624", "27648", "28672", "29696", "30720"]
          - !Ref Memory
        AssertDescription: With Cpu 4096, Memory must be 8192 to 30720, in steps of 1024.

Conditions:
  Views: !Or [!Equals [!Ref Mode, views], !Equals [!Ref Mode, views-and-sync]]
  Sync: !Or [!Equals [!Ref Mode, sync], !Equals [!Ref Mode, views-and-sync]]
  Writes: !Not [!Equals [!Ref Mode, audit]]
  ChecksViews: !And [!Condition Views, !Equals [!Ref CheckViews, "true"]]
  HasViewDatabase: !Not [!Equals [!Ref ViewDatabase, ""]]
  ViewsBesideTables: !And [!Condition Views, !Not [!Condition HasViewDatabase]]
  UpdatesInDatabases: !Or [!Condition Sync, !Condition ViewsBesideTables]
  ReadsSinglePartitions: !Or [!Condition Sync, !Condition ChecksViews]
  IsScheduled: !Equals [!Ref Runner, scheduled]
  IsService: !Equals [!Ref Runner, service]
  IsBatch: !Equals [!Ref Runner, batch]
  UsesScheduler: !Not [!Condition IsService]
  HasCatalogId: !Not [!Equals [!Ref CatalogId, ""]]
  HasConfig: !Not [!Equals [!Ref Config, ""]]
  HasConfigObject: !Not [!Equals [!Ref ConfigObject, ""]]
  HasEmail: !Not [!Equals [!Ref AlertEmail, ""]]
  HasWebhook: !Not [!Equals [!Ref WebhookSecretArn, ""]]
  HasDataKeys: !Not [!Equals [!Join ["", !Ref DataKeyArns], ""]]
  HasCatalogKey: !Not [!Equals [!Ref CatalogKeyArn, ""]]
  HasStateKey: !Not [!Equals [!Ref StateKeyArn, ""]]
  HasRoles: !Not [!Equals [!Join ["", !Ref AssumeRoleArns], ""]]
  HasExtraPolicies: !Not [!Equals [!Join ["", !Ref ExtraPolicyArns], ""]]
  OwnsVpc: !Equals [!Ref VpcId, ""]
  AddsEndpoint: !Or [!Condition OwnsVpc, !Not [!Equals [!Join ["", !Ref RouteTableIds], ""]]]
  TransferIsFree: !Or [!Condition AddsEndpoint, !Equals [!Ref HasS3Endpoint, "true"]]

Mappings:
  BatchVcpus:
    "256": {Value: "0.25"}
    "512": {Value: "0.5"}
    "1024": {Value: "1"}
    "2048": {Value: "2"}
    "4096": {Value: "4"}

Resources:
  # ---- Network. A NAT gateway bills every byte; a gateway endpoint and an internet gateway are free.
  Vpc:
    Type: AWS::EC2::VPC
    Condition: OwnsVpc
    Properties:
      CidrBlock: 10.255.0.0/22
      EnableDnsSupport: true
      EnableDnsHostnames: true
      Tags: [{Key: Name, Value: !Ref "AWS::StackName"}]
  InternetGateway:
    Type: AWS::EC2::InternetGateway
    Condition: OwnsVpc
  GatewayAttachment:
    Type: AWS::EC2::VPCGatewayAttachment
    Condition: OwnsVpc
    Properties:
      VpcId: !Ref Vpc
      InternetGatewayId: !Ref InternetGateway
  RouteTable:
    Type: AWS::EC2::RouteTable
    Condition: OwnsVpc
    Properties:
      VpcId: !Ref Vpc
  DefaultRoute:
    Type: AWS::EC2::Route
    Condition: OwnsVpc
    DependsOn: GatewayAttachment
    Properties:
      RouteTableId: !Ref RouteTable
      DestinationCidrBlock: 0.0.0.0/0
      GatewayId: !Ref InternetGateway
  SubnetA:
    Type: AWS::EC2::Subnet
    Condition: OwnsVpc
    Properties:
      VpcId: !Ref Vpc
      CidrBlock: 10.255.0.0/23
      AvailabilityZone: !Select [0, !GetAZs ""]
  SubnetB:
    Type: AWS::EC2::Subnet
    Condition: OwnsVpc
    Properties:
      VpcId: !Ref Vpc
      CidrBlock: 10.255.2.0/23
      AvailabilityZone: !Select [1, !GetAZs ""]
  SubnetARoutes:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Condition: OwnsVpc
    DependsOn: DefaultRoute
    Properties:
      SubnetId: !Ref SubnetA
      RouteTableId: !Ref RouteTable
  SubnetBRoutes:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Condition: OwnsVpc
    DependsOn: DefaultRoute
    Properties:
      SubnetId: !Ref SubnetB
      RouteTableId: !Ref RouteTable
  S3Endpoint:
    Type: AWS::EC2::VPCEndpoint
    Condition: AddsEndpoint
    Properties:
      VpcEndpointType: Gateway
      ServiceName: !Sub com.amazonaws.${AWS::Region}.s3
      VpcId: !If [OwnsVpc, !Ref Vpc, !Ref VpcId]
      RouteTableIds: !If [OwnsVpc, [!Ref RouteTable], !Ref RouteTableIds]
  SecurityGroup:
    Type: AWS::EC2::SecurityGroup
    Metadata:
      # DependsOn cannot be conditional. These references keep the first task from starting before it has a route.
      WaitsFor: !If [OwnsVpc, [!Ref SubnetARoutes, !Ref SubnetBRoutes], []]
      WaitsForS3: !If [AddsEndpoint, [!Ref S3Endpoint], []]
    Properties:
      # A change to this text would replace the group, which the user's own rules may name.
      GroupDescription: gluedrift. Nothing in, HTTPS out.
      VpcId: !If [OwnsVpc, !Ref Vpc, !Ref VpcId]
      SecurityGroupEgress:
        - {IpProtocol: tcp, FromPort: 443, ToPort: 443, CidrIp: 0.0.0.0/0}
        # A given VPC may have its own DNS resolvers. Amazon's needs no rule.
        - !If [OwnsVpc, !Ref "AWS::NoValue", {IpProtocol: udp, FromPort: 53, ToPort: 53, CidrIp: 0.0.0.0/0}]
        - !If [OwnsVpc, !Ref "AWS::NoValue", {IpProtocol: tcp, FromPort: 53, ToPort: 53, CidrIp: 0.0.0.0/0}]

  # ---- Where results go.
  Bucket:
    Type: AWS::S3::Bucket
    # The journals are the only way to undo a repair, so they outlive the stack.
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      VersioningConfiguration: {Status: Enabled}
      OwnershipControls:
        Rules: [{ObjectOwnership: BucketOwnerEnforced}]
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - !If
            - HasStateKey
            - BucketKeyEnabled: true
              ServerSideEncryptionByDefault: {SSEAlgorithm: "aws:kms", KMSMasterKeyID: !Ref StateKeyArn}
            - ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}
      LifecycleConfiguration:
        # A rule cannot exclude a prefix, so each names one, and none covers state/journals/.
        Rules:
          - Id: reports
            Prefix: reports/
            Status: Enabled
            ExpirationInDays: !Ref ReportRetentionDays
            NoncurrentVersionExpiration: {NoncurrentDays: 1}
          - {Id: athena, Prefix: athena/, Status: Enabled, ExpirationInDays: 1, NoncurrentVersionExpiration: {NoncurrentDays: 1}}
          - {Id: damaged, Prefix: state/damaged/, Status: Enabled, ExpirationInDays: 30, NoncurrentVersionExpiration: {NoncurrentDays: 1}}
          - {Id: profiles, Prefix: state/tables/, Status: Enabled, NoncurrentVersionExpiration: {NoncurrentDays: 7}}
          - {Id: snapshots, Prefix: state/snapshots/, Status: Enabled, NoncurrentVersionExpiration: {NoncurrentDays: 7}}
          - {Id: allowance, Prefix: state/allowance.json, Status: Enabled, NoncurrentVersionExpiration: {NoncurrentDays: 7}}
          - {Id: watchdog, Prefix: state/watchdog/, Status: Enabled, NoncurrentVersionExpiration: {NoncurrentDays: 1}}
          - {Id: shards, Prefix: state/shards/, Status: Enabled, NoncurrentVersionExpiration: {NoncurrentDays: 1}}
          - {Id: lease, Prefix: state/lease.json, Status: Enabled, NoncurrentVersionExpiration: {NoncurrentDays: 1}}
          - {Id: alerts, Prefix: state/alerts.json, Status: Enabled, NoncurrentVersionExpiration: {NoncurrentDays: 7}}
          - {Id: manifest, Prefix: state/state.json, Status: Enabled, NoncurrentVersionExpiration: {NoncurrentDays: 7}}
  BucketPolicy:
    Type: AWS::S3::BucketPolicy
    Properties:
      Bucket: !Ref Bucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: OnlyOverTls
            Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt Bucket.Arn, !Sub "${Bucket.Arn}/*"]
            Condition:
              Bool: {"aws:SecureTransport": "false"}
  LogGroup:
    Type: AWS::Logs::LogGroup
    Properties:
      # Only this class turns the log's embedded metrics into metrics.
      LogGroupClass: STANDARD
      RetentionInDays: !Ref LogRetentionDays
  Topic:
    Type: AWS::SNS::Topic
    Properties:
      DisplayName: gluedrift
  EmailSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasEmail
    Properties:
      TopicArn: !Ref Topic
      Protocol: email
      Endpoint: !Ref AlertEmail
  Workgroup:
    Type: AWS::Athena::WorkGroup
    Condition: ChecksViews
    Properties:
      Name: !Ref AWS::StackName
      Description: gluedrift checks its views here.
      RecursiveDeleteOption: true
      WorkGroupConfiguration:
        EnforceWorkGroupConfiguration: true
        BytesScannedCutoffPerQuery: 10737418240
        ResultConfiguration:
          OutputLocation: !Sub s3://${Bucket}/athena/

  # ---- What the task may do.
  # Fn::Join takes only a literal delimiter, so a database's or table's ARN cannot name the region and account.
  # Glue checks the catalog's ARN on every call too, and that one does.
  # IAM takes 6,144 characters in a managed policy, and 10,240 in all of a role's inline ones. So each kind of ARN
  # that grows with Databases or DataBuckets is listed once, in a policy of its own. deploy.sh checks that they fit.
  # Each batch action comes with its single form, which Glue may ask for as well.
  DatabasesPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: UseDatabases
            Effect: Allow
            Action:
              - glue:GetDatabase
              - glue:GetDatabases
              - glue:GetTable
              - glue:GetTables
              - glue:GetPartitions
              - !If [ViewsBesideTables, "glue:CreateTable", !Ref "AWS::NoValue"]
              - !If [ViewsBesideTables, "glue:DeleteTable", !Ref "AWS::NoValue"]
              - !If [UpdatesInDatabases, "glue:UpdateTable", !Ref "AWS::NoValue"]
              - !If [ReadsSinglePartitions, "glue:BatchGetPartition", !Ref "AWS::NoValue"]
              - !If [ReadsSinglePartitions, "glue:GetPartition", !Ref "AWS::NoValue"]
              - !If [Sync, "glue:BatchCreatePartition", !Ref "AWS::NoValue"]
              - !If [Sync, "glue:CreatePartition", !Ref "AWS::NoValue"]
              - !If [Sync, "glue:BatchUpdatePartition", !Ref "AWS::NoValue"]
              - !If [Sync, "glue:UpdatePartition", !Ref "AWS::NoValue"]
              - !If [Sync, "glue:BatchDeletePartition", !Ref "AWS::NoValue"]
              - !If [Sync, "glue:DeletePartition", !Ref "AWS::NoValue"]
            Resource: !Split
              - ","
              - !Sub
                - arn:${AWS::Partition}:glue:${AWS::Region}:${Account}:catalog,arn:*:glue:*:*:database/${Names}
                - Account: !If [HasCatalogId, !Ref CatalogId, !Ref "AWS::AccountId"]
                  Names: !Join [",arn:*:glue:*:*:database/", !Ref Databases]
  TablesPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: UseTables
            Effect: Allow
            Action:
              - glue:GetTable
              - glue:GetTables
              - glue:GetPartitions
              - !If [Sync, "glue:UpdateTable", !Ref "AWS::NoValue"]
              - !If [ReadsSinglePartitions, "glue:BatchGetPartition", !Ref "AWS::NoValue"]
              - !If [ReadsSinglePartitions, "glue:GetPartition", !Ref "AWS::NoValue"]
              - !If [Sync, "glue:BatchCreatePartition", !Ref "AWS::NoValue"]
              - !If [Sync, "glue:CreatePartition", !Ref "AWS::NoValue"]
              - !If [Sync, "glue:BatchUpdatePartition", !Ref "AWS::NoValue"]
              - !If [Sync, "glue:UpdatePartition", !Ref "AWS::NoValue"]
              - !If [Sync, "glue:BatchDeletePartition", !Ref "AWS::NoValue"]
              - !If [Sync, "glue:DeletePartition", !Ref "AWS::NoValue"]
            Resource: !Split [",", !Sub ["arn:*:glue:*:*:table/${Names}/*", {Names: !Join ["/*,arn:*:glue:*:*:table/", !Ref Databases]}]]
  ViewsPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: ViewsBesideTables
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: KeepViews
            Effect: Allow
            Action: [glue:CreateTable, glue:UpdateTable, glue:DeleteTable]
            Resource: !Split
              - ","
              - !Sub ["arn:*:glue:*:*:table/${Names}/*_corrected", {Names: !Join ["/*_corrected,arn:*:glue:*:*:table/", !Ref Databases]}]
  BucketsPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: ListData
            Effect: Allow
            Action: s3:ListBucket
            Resource: !Split [",", !Sub ["arn:*:s3:::${Names}", {Names: !Join [",arn:*:s3:::", !Ref DataBuckets]}]]
  ObjectsPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: ReadData
            Effect: Allow
            Action: s3:GetObject
            Resource: !Split [",", !Sub ["arn:*:s3:::${Names}/*", {Names: !Join ["/*,arn:*:s3:::", !Ref DataBuckets]}]]
  TaskRole:
    Type: AWS::IAM::Role
    Properties:
      Description: !Sub gluedrift in ${Mode} mode
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: ecs-tasks.amazonaws.com}
            Action: sts:AssumeRole
            Condition:
              StringEquals: {"aws:SourceAccount": !Ref "AWS::AccountId"}
      # The role names its policies, and not they the role, so that whatever waits for the role waits for them too.
      ManagedPolicyArns: !Split
        - ","
        - !Join
          - ","
          - - !Ref DatabasesPolicy
            - !Ref TablesPolicy
            - !Ref BucketsPolicy
            - !Ref ObjectsPolicy
            - !If [ViewsBesideTables, !Ref ViewsPolicy, !Ref "AWS::NoValue"]
            - !If [HasExtraPolicies, !Join [",", !Ref ExtraPolicyArns], !Ref "AWS::NoValue"]
      Policies:
        - PolicyName: audit
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              # An audit also checks that the views still fit, whoever made them.
              - Sid: ReadViews
                Effect: Allow
                Action: [glue:GetTable, glue:GetTables, glue:GetPartitions]
                Resource:
                  - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:*:database/${HelperDatabase}
                  - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:*:table/${HelperDatabase}/*
                  - !If [HasViewDatabase, !Sub "arn:${AWS::Partition}:glue:${AWS::Region}:*:database/${ViewDatabase}", !Ref "AWS::NoValue"]
                  - !If [HasViewDatabase, !Sub "arn:${AWS::Partition}:glue:${AWS::Region}:*:table/${ViewDatabase}/*_corrected", !Ref "AWS::NoValue"]
              # Asked for by a version's id, it takes no narrower resource.
              - Sid: ReadRegisteredSchemas
                Effect: Allow
                Action: glue:GetSchemaVersion
                Resource: "*"
              # Without it, a key that is not there yet is denied instead of missing.
              - Sid: ListOwnBucket
                Effect: Allow
                Action: s3:ListBucket
                Resource: !GetAtt Bucket.Arn
              - Sid: KeepStateAndReports
                Effect: Allow
                Action: [s3:GetObject, s3:PutObject]
                Resource: [!Sub "${Bucket.Arn}/state/*", !Sub "${Bucket.Arn}/reports/*"]
              - Sid: Alert
                Effect: Allow
                Action: sns:Publish
                Resource: !Ref Topic
              - !If
                - HasConfigObject
                - Sid: ReadConfig
                  Effect: Allow
                  Action: s3:GetObject
                  Resource: !Sub arn:${AWS::Partition}:s3:::${ConfigObject}
                - !Ref AWS::NoValue
              - !If
                - HasRoles
                - {Sid: ReachOtherAccounts, Effect: Allow, Action: "sts:AssumeRole", Resource: !Ref AssumeRoleArns}
                - !Ref AWS::NoValue
              - !If
                - HasDataKeys
                - Sid: DecryptData
                  Effect: Allow
                  Action: kms:Decrypt
                  Resource: !Ref DataKeyArns
                  Condition:
                    StringLike: {"kms:ViaService": "s3.*"}
                - !Ref AWS::NoValue
              - !If
                - HasCatalogKey
                - Sid: UseCatalogKey
                  Effect: Allow
                  Action: !If [Writes, [kms:Decrypt, kms:Encrypt, kms:GenerateDataKey], [kms:Decrypt]]
                  Resource: !Ref CatalogKeyArn
                - !Ref AWS::NoValue
              - !If
                - HasStateKey
                - Sid: UseStateKey
                  Effect: Allow
                  Action: [kms:Decrypt, kms:GenerateDataKey]
                  Resource: !Ref StateKeyArn
                  Condition:
                    StringLike: {"kms:ViaService": "s3.*"}
                - !Ref AWS::NoValue
        - !If
          - Views
          - PolicyName: views
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                - Sid: KeepHelpers
                  Effect: Allow
                  Action:
                    - glue:GetDatabase
                    - glue:CreateDatabase
                    - glue:CreateTable
                    - glue:UpdateTable
                    - glue:DeleteTable
                    - glue:BatchGetPartition
                    - glue:GetPartition
                    - glue:BatchCreatePartition
                    - glue:CreatePartition
                    - glue:BatchDeletePartition
                    - glue:DeletePartition
                  Resource:
                    - !Sub
                      - arn:${AWS::Partition}:glue:${AWS::Region}:${Account}:catalog
                      - Account: !If [HasCatalogId, !Ref CatalogId, !Ref "AWS::AccountId"]
                    - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:*:database/${HelperDatabase}
                    - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:*:table/${HelperDatabase}/*
                - !If
                  - HasViewDatabase
                  - Sid: MakeViewDatabase
                    Effect: Allow
                    Action: [glue:GetDatabase, glue:CreateDatabase]
                    Resource: !Sub arn:${AWS::Partition}:glue:${AWS::Region}:*:database/${ViewDatabase}
                  - !Ref AWS::NoValue
                - !If
                  - HasViewDatabase
                  - Sid: KeepViews
                    Effect: Allow
                    Action: [glue:CreateTable, glue:UpdateTable, glue:DeleteTable]
                    Resource:
                      - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:*:database/${ViewDatabase}
                      - !Sub arn:${AWS::Partition}:glue:${AWS::Region}:*:table/${ViewDatabase}/*_corrected
                  - !Ref AWS::NoValue
          - !Ref AWS::NoValue
        # Athena reads the tables and writes its results with the caller's rights.
        - !If
          - ChecksViews
          - PolicyName: check-views
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                - Sid: Query
                  Effect: Allow
                  Action: [athena:StartQueryExecution, athena:GetQueryExecution]
                  Resource: !Sub arn:${AWS::Partition}:athena:${AWS::Region}:${AWS::AccountId}:workgroup/${Workgroup}
                - Sid: AthenaKeepsResults
                  Effect: Allow
                  Action: [s3:GetBucketLocation, s3:GetObject, s3:PutObject, s3:AbortMultipartUpload]
                  Resource: [!GetAtt Bucket.Arn, !Sub "${Bucket.Arn}/athena/*"]
          - !Ref AWS::NoValue
  ExecutionRole:
    Type: AWS::IAM::Role
    Properties:
      Description: Lets ECS pull gluedrift's image and write its log
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: ecs-tasks.amazonaws.com}
            Action: sts:AssumeRole
      Policies:
        - PolicyName: start
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [ecr:GetAuthorizationToken, ecr:BatchCheckLayerAvailability, ecr:BatchGetImage, ecr:GetDownloadUrlForLayer]
                Resource: "*"
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt LogGroup.Arn
              - !If
                - HasWebhook
                - {Effect: Allow, Action: "secretsmanager:GetSecretValue", Resource: !Ref WebhookSecretArn}
                - !Ref AWS::NoValue
              # For a secret under a customer's key. The conditions allow only that secret, whichever key it has.
              - !If
                - HasWebhook
                - Effect: Allow
                  Action: kms:Decrypt
                  Resource: !Sub arn:${AWS::Partition}:kms:*:*:key/*
                  Condition:
                    StringEquals: {"kms:EncryptionContext:SecretARN": !Ref WebhookSecretArn}
                    StringLike: {"kms:ViaService": "secretsmanager.*"}
                - !Ref AWS::NoValue

  # ---- ECS. The task is defined for every runner, since deploy/task.sh runs commands in it.
  Cluster:
    Type: AWS::ECS::Cluster
  TaskDefinition:
    Type: AWS::ECS::TaskDefinition
    Properties:
      Family: !Ref AWS::StackName
      RequiresCompatibilities: [FARGATE]
      NetworkMode: awsvpc
      Cpu: !Ref Cpu
      Memory: !Ref Memory
      RuntimePlatform: {OperatingSystemFamily: LINUX, CpuArchitecture: !Ref Architecture}
      TaskRoleArn: !GetAtt TaskRole.Arn
      ExecutionRoleArn: !GetAtt ExecutionRole.Arn
      ContainerDefinitions:
        - Name: gluedrift
          Image: !Ref Image
          Command: !If [IsService, [run], [run, --once]]
          User: "65532:65532"
          ReadonlyRootFilesystem: true
          LinuxParameters:
            Capabilities: {Drop: [ALL]}
          StopTimeout: 30
          Environment:
            - {Name: GLUEDRIFT_DATABASE, Value: !Join [",", !Ref Databases]}
            - {Name: GLUEDRIFT_STATE, Value: !Sub "s3://${Bucket}/state"}
            - {Name: GLUEDRIFT_REPORTS, Value: !Sub "s3://${Bucket}/reports"}
            - {Name: GLUEDRIFT_SNS_TOPIC, Value: !Ref Topic}
            - {Name: GLUEDRIFT_NAMESPACE, Value: !Sub "GlueDrift/${AWS::StackName}"}
            - {Name: AWS_REGION, Value: !Ref "AWS::Region"}
            - !If [TransferIsFree, {Name: GLUEDRIFT_FREE_TRANSFER, Value: "true"}, !Ref "AWS::NoValue"]
            - !If [HasCatalogId, {Name: GLUEDRIFT_CATALOG_ID, Value: !Ref CatalogId}, !Ref "AWS::NoValue"]
            - !If [HasConfig, {Name: GLUEDRIFT_CONFIG_TOML, Value: !Ref Config}, !Ref "AWS::NoValue"]
            - !If [HasConfigObject, {Name: GLUEDRIFT_CONFIG, Value: !Sub "s3://${ConfigObject}"}, !Ref "AWS::NoValue"]
            - !If [Views, {Name: GLUEDRIFT_AUTO_FIX, Value: !Ref RepairTables}, !Ref "AWS::NoValue"]
            - {Name: GLUEDRIFT_HELPER_DATABASE, Value: !Ref HelperDatabase}
            - !If [HasViewDatabase, {Name: GLUEDRIFT_VIEW_DATABASE, Value: !Ref ViewDatabase}, !Ref "AWS::NoValue"]
            - !If [ChecksViews, {Name: GLUEDRIFT_WORKGROUP, Value: !Ref "AWS::StackName"}, !Ref "AWS::NoValue"]
            - !If [Sync, {Name: GLUEDRIFT_AUTO_SYNC, Value: !Ref RepairTables}, !Ref "AWS::NoValue"]
            - !If [IsService, {Name: GLUEDRIFT_SCHEDULE, Value: !Ref Schedule}, !Ref "AWS::NoValue"]
            - !If [IsService, {Name: GLUEDRIFT_TIMEZONE, Value: !Ref TimeZone}, !Ref "AWS::NoValue"]
          Secrets: !If [HasWebhook, [{Name: ALERT_WEBHOOK, ValueFrom: !Ref WebhookSecretArn}], !Ref "AWS::NoValue"]
          LogConfiguration:
            LogDriver: awslogs
            Options:
              awslogs-group: !Ref LogGroup
              awslogs-region: !Ref AWS::Region
              awslogs-stream-prefix: task
              # The default drops lines when its buffer is full, and the metrics are in the last one.
              mode: blocking
  Service:
    Type: AWS::ECS::Service
    Condition: IsService
    Properties:
      Cluster: !Ref Cluster
      TaskDefinition: !Ref TaskDefinition
      LaunchType: FARGATE
      DesiredCount: 1
      # It is on by default, and ECS refuses it with a MaximumPercent of 100, which keeps two tasks from overlapping.
      AvailabilityZoneRebalancing: DISABLED
      DeploymentConfiguration:
        MinimumHealthyPercent: 0
        MaximumPercent: 100
        DeploymentCircuitBreaker: {Enable: true, Rollback: true}
      NetworkConfiguration:
        AwsvpcConfiguration:
          Subnets: !If [OwnsVpc, [!Ref SubnetA, !Ref SubnetB], !Ref SubnetIds]
          SecurityGroups: [!Ref SecurityGroup]
          AssignPublicIp: !If [OwnsVpc, ENABLED, !Ref PublicIp]

  # ---- AWS Batch: an array job of shards, then the merge.
  ComputeEnvironment:
    Type: AWS::Batch::ComputeEnvironment
    Condition: IsBatch
    Properties:
      Type: MANAGED
      ComputeResources:
        Type: FARGATE
        MaxvCpus: 256
        Subnets: !If [OwnsVpc, [!Ref SubnetA, !Ref SubnetB], !Ref SubnetIds]
        SecurityGroupIds: [!Ref SecurityGroup]
  JobQueue:
    Type: AWS::Batch::JobQueue
    Condition: IsBatch
    Properties:
      Priority: 1
      ComputeEnvironmentOrder: [{Order: 1, ComputeEnvironment: !Ref ComputeEnvironment}]
  JobDefinition:
    Type: AWS::Batch::JobDefinition
    Condition: IsBatch
    Properties:
      Type: container
      PlatformCapabilities: [FARGATE]
      # A second attempt goes on from the state that the first one saved.
      RetryStrategy: {Attempts: 2}
      Timeout: {AttemptDurationSeconds: 43200}
      ContainerProperties:
        Image: !Ref Image
        Command: [run, --once, --shard, !Ref Shards]
        User: "65532:65532"
        ReadonlyRootFilesystem: true
        ResourceRequirements:
          - {Type: VCPU, Value: !FindInMap [BatchVcpus, !Ref Cpu, Value]}
          - {Type: MEMORY, Value: !Ref Memory}
        RuntimePlatform: {OperatingSystemFamily: LINUX, CpuArchitecture: !Ref Architecture}
        NetworkConfiguration:
          AssignPublicIp: !If [OwnsVpc, ENABLED, !Ref PublicIp]
        JobRoleArn: !GetAtt TaskRole.Arn
        ExecutionRoleArn: !GetAtt ExecutionRole.Arn
        Environment:
          - {Name: GLUEDRIFT_DATABASE, Value: !Join [",", !Ref Databases]}
          - {Name: GLUEDRIFT_STATE, Value: !Sub "s3://${Bucket}/state"}
          - {Name: GLUEDRIFT_REPORTS, Value: !Sub "s3://${Bucket}/reports"}
          - {Name: GLUEDRIFT_SNS_TOPIC, Value: !Ref Topic}
          - {Name: GLUEDRIFT_NAMESPACE, Value: !Sub "GlueDrift/${AWS::StackName}"}
          - {Name: AWS_REGION, Value: !Ref "AWS::Region"}
          - !If [TransferIsFree, {Name: GLUEDRIFT_FREE_TRANSFER, Value: "true"}, !Ref "AWS::NoValue"]
          - !If [HasCatalogId, {Name: GLUEDRIFT_CATALOG_ID, Value: !Ref CatalogId}, !Ref "AWS::NoValue"]
          - !If [HasConfig, {Name: GLUEDRIFT_CONFIG_TOML, Value: !Ref Config}, !Ref "AWS::NoValue"]
          - !If [HasConfigObject, {Name: GLUEDRIFT_CONFIG, Value: !Sub "s3://${ConfigObject}"}, !Ref "AWS::NoValue"]
          - !If [Views, {Name: GLUEDRIFT_AUTO_FIX, Value: !Ref RepairTables}, !Ref "AWS::NoValue"]
          - {Name: GLUEDRIFT_HELPER_DATABASE, Value: !Ref HelperDatabase}
          - !If [HasViewDatabase, {Name: GLUEDRIFT_VIEW_DATABASE, Value: !Ref ViewDatabase}, !Ref "AWS::NoValue"]
          - !If [ChecksViews, {Name: GLUEDRIFT_WORKGROUP, Value: !Ref "AWS::StackName"}, !Ref "AWS::NoValue"]
          - !If [Sync, {Name: GLUEDRIFT_AUTO_SYNC, Value: !Ref RepairTables}, !Ref "AWS::NoValue"]
        Secrets: !If [HasWebhook, [{Name: ALERT_WEBHOOK, ValueFrom: !Ref WebhookSecretArn}], !Ref "AWS::NoValue"]
        LogConfiguration:
          LogDriver: awslogs
          Options:
            awslogs-group: !Ref LogGroup
            awslogs-region: !Ref AWS::Region
            awslogs-stream-prefix: batch
            mode: blocking
  # Batch never starts a job whose dependency failed, and the merge must run just then, to name the missing shard.
  StateMachine:
    Type: AWS::StepFunctions::StateMachine
    Condition: IsBatch
    Properties:
      RoleArn: !GetAtt StateMachineRole.Arn
      DefinitionString: !Sub |
        {
          "StartAt": "Shards",
          "States": {
            "Shards": {
              "Type": "Task",
              "Resource": "arn:${AWS::Partition}:states:::batch:submitJob.sync",
              "Parameters": {
                "JobName": "gluedrift-shards",
                "JobQueue": "${JobQueue}",
                "JobDefinition": "${JobDefinition}",
                "ArrayProperties": {"Size": ${Shards}},
                "ContainerOverrides": {"Environment": [{"Name": "GLUEDRIFT_ROUND", "Value.$": "$$.Execution.Name"}]}
              },
              "TimeoutSeconds": 72000,
              "ResultPath": null,
              "Catch": [{"ErrorEquals": ["States.ALL"], "ResultPath": null, "Next": "Merge"}],
              "Next": "Merge"
            },
            "Merge": {
              "Type": "Task",
              "Resource": "arn:${AWS::Partition}:states:::batch:submitJob.sync",
              "Parameters": {
                "JobName": "gluedrift-merge",
                "JobQueue": "${JobQueue}",
                "JobDefinition": "${JobDefinition}",
                "ContainerOverrides": {
                  "Command": ["merge", "--shards", "${Shards}"],
                  "Environment": [{"Name": "GLUEDRIFT_ROUND", "Value.$": "$$.Execution.Name"}]
                }
              },
              "TimeoutSeconds": 7200,
              "End": true
            }
          }
        }
  StateMachineRole:
    Type: AWS::IAM::Role
    Condition: IsBatch
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: states.amazonaws.com}
            Action: sts:AssumeRole
      Policies:
        - PolicyName: submit
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: "batch:SubmitJob", Resource: [!Ref JobQueue, !Ref JobDefinition]}
              - {Effect: Allow, Action: ["batch:DescribeJobs", "batch:TerminateJob"], Resource: "*"}
              - Effect: Allow
                Action: [events:PutRule, events:PutTargets, events:DescribeRule]
                Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/StepFunctionsGetEventsForBatchJobsRule

  # ---- The schedule, unless the service keeps its own.
  Trigger:
    Type: AWS::Scheduler::Schedule
    Condition: UsesScheduler
    Properties:
      Description: !Sub Starts ${AWS::StackName}
      ScheduleExpression: !Ref Schedule
      ScheduleExpressionTimezone: !Ref TimeZone
      FlexibleTimeWindow: {Mode: "OFF"}
      Target:
        Arn: !If [IsBatch, !Ref StateMachine, !GetAtt Cluster.Arn]
        RoleArn: !GetAtt TriggerRole.Arn
        RetryPolicy: {MaximumRetryAttempts: 5, MaximumEventAgeInSeconds: 3600}
        EcsParameters: !If
          - IsScheduled
          - TaskDefinitionArn: !Ref TaskDefinition
            LaunchType: FARGATE
            NetworkConfiguration:
              AwsvpcConfiguration:
                Subnets: !If [OwnsVpc, [!Ref SubnetA, !Ref SubnetB], !Ref SubnetIds]
                SecurityGroups: [!Ref SecurityGroup]
                AssignPublicIp: !If [OwnsVpc, ENABLED, !Ref PublicIp]
          - !Ref AWS::NoValue
  TriggerRole:
    Type: AWS::IAM::Role
    Condition: UsesScheduler
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: scheduler.amazonaws.com}
            Action: sts:AssumeRole
            Condition:
              StringEquals: {"aws:SourceAccount": !Ref "AWS::AccountId"}
      Policies:
        - PolicyName: start
          PolicyDocument:
            Version: "2012-10-17"
            Statement: !If
              - IsBatch
              - - {Effect: Allow, Action: "states:StartExecution", Resource: !Ref StateMachine}
              - - Effect: Allow
                  Action: ecs:RunTask
                  Resource: !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:task-definition/${AWS::StackName}:*
                  Condition:
                    ArnEquals: {"ecs:cluster": !GetAtt Cluster.Arn}
                - Effect: Allow
                  Action: iam:PassRole
                  Resource: [!GetAtt TaskRole.Arn, !GetAtt ExecutionRole.Arn]
                  Condition:
                    StringEquals: {"iam:PassedToService": ecs-tasks.amazonaws.com}

  # ---- Alarms. The first two clear by themselves within minutes, so that each run can raise them anew.
  NewErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-new-errors
      AlarmDescription: Athena queries on some table have begun to fail or to return wrong data. See the digest, or the saved query "New findings".
      Namespace: !Sub GlueDrift/${AWS::StackName}
      MetricName: NewErrors
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Topic]
  IncompleteRunAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-incomplete-run
      AlarmDescription: A run failed, left tables unchecked or could not send an alert. See the saved queries "Runs" and "Tables not checked".
      Metrics:
        - Id: incomplete
          Label: Failures, unchecked tables and undelivered alerts
          # A run that got nowhere reports only the first.
          Expression: SUM([failed, unchecked, undelivered])
        - Id: failed
          ReturnData: false
          MetricStat:
            Metric: {Namespace: !Sub "GlueDrift/${AWS::StackName}", MetricName: RunFailed}
            Period: 300
            Stat: Maximum
        - Id: unchecked
          ReturnData: false
          MetricStat:
            Metric: {Namespace: !Sub "GlueDrift/${AWS::StackName}", MetricName: TablesNotChecked}
            Period: 300
            Stat: Maximum
        - Id: undelivered
          ReturnData: false
          MetricStat:
            Metric: {Namespace: !Sub "GlueDrift/${AWS::StackName}", MetricName: AlertsUndelivered}
            Period: 300
            Stat: Maximum
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Topic]
  MissedRunAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-missed-run
      AlarmDescription: !Sub No run has ended for ${MaxHoursBetweenRuns} hours. A new stack says so until its first run ends. Otherwise, try deploy/task.sh doctor.
      Namespace: !Sub GlueDrift/${AWS::StackName}
      MetricName: Heartbeat
      Statistic: Sum
      Period: 3600
      EvaluationPeriods: !Ref MaxHoursBetweenRuns
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: [!Ref Topic]
      OKActions: [!Ref Topic]

  # ---- The dashboard and saved queries.
  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      # Dashboards' names are shared by all regions.
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region}
      DashboardBody: !Sub |
        {"start": "-P14D", "periodOverride": "inherit", "widgets": [
        {"type": "alarm", "x": 0, "y": 0, "width": 24, "height": 2, "properties": {
          "title": "Alarms", "alarms": ["${NewErrorsAlarm.Arn}", "${IncompleteRunAlarm.Arn}", "${MissedRunAlarm.Arn}"]}},
        {"type": "metric", "x": 0, "y": 2, "width": 8, "height": 6, "properties": {
          "title": "Findings", "region": "${AWS::Region}", "stat": "Maximum", "period": 86400, "yAxis": {"left": {"min": 0}},
          "metrics": [["GlueDrift/${AWS::StackName}", "Errors", {"color": "#d62728"}],
            ["GlueDrift/${AWS::StackName}", "Warnings", {"color": "#ff7f0e"}],
            ["GlueDrift/${AWS::StackName}", "NewErrors", {"color": "#9467bd"}]]}},
        {"type": "metric", "x": 8, "y": 2, "width": 8, "height": 6, "properties": {
          "title": "Coverage", "region": "${AWS::Region}", "stat": "Maximum", "period": 86400, "yAxis": {"left": {"min": 0}},
          "metrics": [["GlueDrift/${AWS::StackName}", "TablesAudited", {"color": "#2ca02c"}],
            ["GlueDrift/${AWS::StackName}", "TablesNotChecked", {"color": "#d62728"}],
            ["GlueDrift/${AWS::StackName}", "ObjectsUnread", {"yAxis": "right"}]]}},
        {"type": "metric", "x": 16, "y": 2, "width": 8, "height": 6, "properties": {
          "title": "Runs", "region": "${AWS::Region}", "stat": "Maximum", "period": 86400, "yAxis": {"left": {"min": 0}},
          "metrics": [["GlueDrift/${AWS::StackName}", "DurationSeconds"],
            ["GlueDrift/${AWS::StackName}", "RunFailed", {"color": "#d62728", "yAxis": "right"}]]}},
        {"type": "log", "x": 0, "y": 8, "width": 24, "height": 10, "properties": {
          "title": "Open findings", "region": "${AWS::Region}",
          "query": "SOURCE '${LogGroup}' | filter event = 'finding' | stats latest(severity) as Severity, latest(impact) as Impact, latest(partition_count) as Partitions, latest(message) as Message, latest(change) as Change, latest(run_id) as Run by database, table, column, kind | filter Change != 'resolved' | sort Run desc, Severity asc | limit 500"}},
        {"type": "log", "x": 0, "y": 18, "width": 12, "height": 6, "properties": {
          "title": "Tables not checked", "region": "${AWS::Region}",
          "query": "SOURCE '${LogGroup}' | filter event = 'table' and status in ['partial', 'failed'] | sort @timestamp desc | display run_id, database, table, status, reason | limit 200"}},
        {"type": "log", "x": 12, "y": 18, "width": 12, "height": 6, "properties": {
          "title": "Runs and their reports", "region": "${AWS::Region}",
          "query": "SOURCE '${LogGroup}' | filter event = 'run_finished' | sort @timestamp desc | display run_id, status, seconds, estimated_cost_usd, problems.0, report | limit 50"}},
        {"type": "log", "x": 0, "y": 24, "width": 24, "height": 6, "properties": {
          "title": "Tables with a backlog", "region": "${AWS::Region}",
          "query": "SOURCE '${LogGroup}' | filter event = 'table' | stats latest(coverage.objects_unread) as Unread, latest(coverage.objects_partly_read) as PartlyRead, latest(coverage.partitions_unlisted) as Unlisted, latest(coverage.objects_seen) as Seen by database, table | filter Unread + PartlyRead + Unlisted > 0 | sort Unread desc | limit 200"}}
        ]}
  OpenFindingsQuery:
    Type: AWS::Logs::QueryDefinition
    Properties:
      Name: !Sub ${AWS::StackName}/Open findings
      LogGroupNames: [!Ref LogGroup]
      QueryString: |
        filter event = 'finding'
        | stats latest(severity) as Severity, latest(impact) as Impact, latest(message) as Message,
            latest(remedy.summary) as Remedy, latest(change) as Change, latest(run_id) as Run by id, database, table, column, kind
        | filter Change != 'resolved'
        | sort Run desc, Severity asc
  NewFindingsQuery:
    Type: AWS::Logs::QueryDefinition
    Properties:
      Name: !Sub ${AWS::StackName}/New findings
      LogGroupNames: [!Ref LogGroup]
      QueryString: |
        filter event = 'finding' and change in ['new', 'worse']
        | sort @timestamp desc
        | display run_id, change, severity, database, table, column, kind, message, evidence.first_partition,
            evidence.examples.0.object, remedy.summary
  TablesNotCheckedQuery:
    Type: AWS::Logs::QueryDefinition
    Properties:
      Name: !Sub ${AWS::StackName}/Tables not checked
      LogGroupNames: [!Ref LogGroup]
      QueryString: |
        filter event = 'table' and status in ['partial', 'failed', 'skipped']
        | sort @timestamp desc
        | display run_id, database, table, status, reason, coverage.partitions_read, coverage.partitions_seen
  RunsQuery:
    Type: AWS::Logs::QueryDefinition
    Properties:
      Name: !Sub ${AWS::StackName}/Runs
      LogGroupNames: [!Ref LogGroup]
      QueryString: |
        filter event in ['run_finished', 'shard_finished']
        | sort @timestamp desc
        | display run_id, shard, status, problems.0, seconds, requests.glue, requests.s3_list, requests.s3_get,
            requests.s3_put, estimated_cost_usd, report
  ActionsQuery:
    Type: AWS::Logs::QueryDefinition
    Condition: Writes
    Properties:
      Name: !Sub ${AWS::StackName}/Repairs
      LogGroupNames: [!Ref LogGroup]
      QueryString: |
        filter event = 'action'
        | sort @timestamp desc
        | display run_id, action, database, table, status, changes.0, reason

Outputs:
  Dashboard:
    Value: !Sub https://console.aws.amazon.com/cloudwatch/home?region=${AWS::Region}#dashboards/dashboard/${Dashboard}
  LatestReport:
    Value: !Sub s3://${Bucket}/reports/latest.html
  State:
    Description: Pass it as --state to undo a repair.
    Value: !Sub s3://${Bucket}/state
  Topic:
    Value: !Ref Topic
  TaskRole:
    Description: Name it in key policies, bucket policies and Lake Formation grants.
    Value: !GetAtt TaskRole.Arn
  LogGroup:
    Value: !Ref LogGroup
  Cluster:
    Value: !Ref Cluster
  TaskDefinition:
    Value: !Ref TaskDefinition
  Network:
    Description: As `aws ecs run-task --network-configuration` takes it.
    Value: !Sub
      - awsvpcConfiguration={subnets=[${Subnets}],securityGroups=[${SecurityGroup}],assignPublicIp=${Public}}
      - Subnets: !If [OwnsVpc, !Sub "${SubnetA},${SubnetB}", !Join [",", !Ref SubnetIds]]
        Public: !If [OwnsVpc, ENABLED, !Ref PublicIp]
  StateMachine:
    Condition: IsBatch
    Value: !Ref StateMachine
